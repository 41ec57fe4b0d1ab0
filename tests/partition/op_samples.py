"""For each op that has a rule, a function of two tensors of shape [rows, 4, 6] that uses it."""

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

raw, nn = tf.raw_ops, tf.nn


def fixed(*shape):
    return tf.reshape(tf.sin(tf.range(tf.reduce_prod(shape), dtype=tf.float32)), shape)


def ids(x, most=4):
    return tf.cast(tf.abs(x) * 100, tf.int32) % most


def image(x):
    return tf.reshape(x, [-1, 4, 2, 3])


def volume(x):
    return tf.reshape(x, [-1, 2, 2, 2, 3])


def flat(x):
    return tf.reshape(x, [-1, 24])


def gradient(function, x, *weights):
    with tf.GradientTape() as tape:
        tape.watch([x, *weights])
        loss = tf.reduce_sum(tf.sin(function(x, *weights)))
    return [*map(tf.convert_to_tensor, tape.gradient(loss, [x, *weights]))]


def second_gradient(function, x):
    return gradient(lambda x: gradient(function, x)[0], x)


def elementwise(op):
    """For an op whose inputs are all of one type, which its definition tells."""
    definition = op_def_registry.get(op)
    first = definition.input_arg[0]
    allowed = [first.type]
    for attribute in definition.attr:
        if attribute.name == first.type_attr:
            allowed = attribute.allowed_values.list.type or [tf.float32]
    makers = {
        tf.float32: lambda x: tf.abs(x) / 8 + 0.1 + (op in ("Acosh", "Zeta")),
        tf.int32: lambda x: ids(x) + 1,
        tf.bool: lambda x: x > 0,
        tf.complex64: lambda x: tf.complex(x, x * x),
    }
    make = next(make for kind, make in makers.items() if kind in allowed)

    def sample(x, y):
        given = zip(definition.input_arg, (x, y, x * y))
        return getattr(raw, op)(**{argument.name: make(each) for argument, each in given})

    return sample


def text(x):
    return tf.strings.as_string(ids(x))


def scattered(update, table, x):
    update(table, tf.IndexedSlices(x[:, 0], ids(x[:, 1, 0])))
    return tf.identity(table)


def fused(x, is_training, layout="NHWC"):
    channels = 3 if layout == "NHWC" else 4
    statistics = fixed(channels), fixed(channels) + 2

    def normalize(x, scale, offset):
        return tf.compat.v1.nn.fused_batch_norm(
            x, scale, offset, *statistics, 0.01, layout, is_training, exponential_avg_factor=0.25
        )

    inputs = image(x), *statistics
    outputs = normalize(*inputs)[: 3 if is_training else 1]
    return outputs, gradient(lambda *inputs: normalize(*inputs)[0], *inputs)


def recurrence(x, weights):
    steps = tf.TensorArray(tf.float32, 4).unstack(tf.transpose(x, [1, 0, 2]))

    def step(time, state, states):
        state = tf.tanh(tf.matmul(state, weights) + steps.read(time))
        return time + 1, state, states.write(time, state)

    start = 0, tf.zeros([tf.shape(x)[0], 6]), tf.TensorArray(tf.float32, 1, dynamic_size=True)
    states = tf.while_loop(lambda time, *_: time < 4, step, start)[2]
    return states.stack() * tf.cast(states.size(), tf.float32)


def listed(x):
    held = raw.TensorListFromTensor(
        tensor=tf.transpose(x, [1, 0, 2]), element_shape=tf.shape(x[:, 0])
    )
    shape = raw.TensorListElementShape(input_handle=held, shape_type=tf.int32)
    longer = raw.TensorListResize(input_handle=held, size=5)
    return shape, raw.TensorListGetItem(
        input_handle=longer, index=4, element_shape=shape, element_dtype=tf.float32
    )


def branched(x, weights):
    return tf.cond(tf.reduce_sum(x) > -1e9, lambda: tf.exp(tf.tanh(x @ weights)), lambda: x)


def noise(draw, x, **settings):
    return x + tf.cast(draw(tf.shape(x), seed=[1, 2], **settings), tf.float32)


def sparse(x):
    return tf.sparse.from_dense(tf.nn.relu(flat(x)))


def joined(x, y):
    both = tf.concat([x, y, x], 0)
    rows = tf.shape(x)[0]
    return (
        both - tf.reduce_mean(both, 0),
        tf.split(both, 3)[1],
        both[rows:],
        tf.slice(both, [rows, 0, 0], [rows, -1, -1]),
    )


def square(x):
    return tf.matmul(x, x, transpose_b=True) + tf.eye(4)


LOOKUP = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0, 1], [0.5, 1.5]), -1.0)
TABLES = [tf.Variable(fixed(4, 6)) for _ in range(2)]
POOL = [2, 2], 1, "SAME"
POOL_3D = [2, 2, 2], 1, "SAME"
# If a pool keeps its input's size, TensorFlow's second gradient of it on a CPU may take over its
# input's memory, and then gives zeros.
SHRINKING_POOL = [2, 2], [1, 2], "SAME"
SHRINKING_POOL_3D = [2, 2, 2], [1, 1, 2], "SAME"
SIZES = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}
ONES = [1] * 5

#: These are made without gathering the workers' rows.
DIVIDED = {
    "AddN": lambda x, y: tf.add_n([x, y, x]),
    "Bucketize": lambda x, y: raw.Bucketize(input=x, boundaries=[-1.0, 0.5]),
    "Cast CheckNumerics CheckNumericsV2": lambda x, y: tf.cast(
        tf.debugging.check_numerics(raw.CheckNumericsV2(tensor=x, message="x"), "y"), tf.int64
    ),
    "SelectV2 Select": lambda x, y: (
        tf.where(x > 0, y, 1.0),
        raw.Select(condition=x[:, 0, 0] > 0, x=x, y=y),
        raw.Select(condition=x > 0, x=x, y=y),
    ),
    "OnesLike ZerosLike": lambda x, y: raw.OnesLike(x=x) + raw.ZerosLike(x=y),
    "broadcasts": lambda x, y: gradient(lambda x, w: x * w[0] + y[:, :1] / (2 + w), x, fixed(4, 6)),
    "BiasAdd BiasAddGrad": lambda x, y: [
        gradient(nn.bias_add, each, fixed(6)) for each in (x, tf.transpose(x, [1, 0, 2]))
    ],
    "channels first": lambda x, y: gradient(
        lambda x, w: nn.bias_add(x, w, "NCHW"), image(x), fixed(4)
    ),
    "LookupTableFindV2": lambda x, y: LOOKUP.lookup(ids(x)),
    "LogSoftmax Softmax": lambda x, y: (nn.softmax(x), nn.log_softmax(tf.transpose(x, [1, 0, 2]))),
    "SoftmaxCrossEntropyWithLogits": lambda x, y: raw.SoftmaxCrossEntropyWithLogits(
        features=flat(x), labels=flat(y)
    ),
    "SparseSoftmaxCrossEntropyWithLogits": lambda x, y: gradient(
        lambda x: nn.sparse_softmax_cross_entropy_with_logits(ids(y[:, :, 0]), x), x
    ),
    "InTopKV2 TopKV2": lambda x, y: (
        tf.math.in_top_k(ids(y[:, 0, 0]), flat(x), 9),
        tf.math.top_k(x, 2),
    ),
    "FFT IFFT IRFFT RFFT": lambda x, y: tf.signal.irfft(
        tf.signal.ifft(tf.signal.fft(tf.signal.rfft(x)))
    ),
    "FFT2D IFFT2D IRFFT2D RFFT2D": lambda x, y: tf.signal.irfft2d(
        tf.signal.ifft2d(tf.signal.fft2d(tf.signal.rfft2d(x)))
    ),
    "Cholesky MatrixBandPart MatrixInverse MatrixDiagPartV3": lambda x, y: (
        tf.linalg.cholesky(square(x)),
        tf.linalg.inv(square(x)),
        tf.linalg.band_part(x, 1, 0),
        tf.linalg.diag_part(x),
    ),
    "MatMul": lambda x, y: gradient(
        lambda x, w: tf.matmul(w, flat(x), transpose_b=True), x, fixed(3, 24)
    ),
    "BatchMatMul BatchMatMulV3": lambda x, y: (
        raw.BatchMatMul(x=x, y=y, adj_y=True),
        raw.BatchMatMulV3(x=x, y=fixed(6, 2), Tout=tf.float32),
    ),
    "a few rows by a large matrix": lambda x, y: tf.matmul(
        tf.tile(flat(x), [1, 44]), fixed(1024, 1056), transpose_b=True
    ),
    "BatchMatMulV2": lambda x, y: gradient(
        lambda x, w: tf.matmul(x @ w, y, transpose_a=True), x, fixed(1, 6, 2)
    ),
    "Einsum": lambda x, y: (
        gradient(lambda x, w: tf.einsum("...c,cd->...d", x, w), x, fixed(6, 2)),
        tf.einsum("abc,adc->dab", x, y),
        tf.einsum("abc,abc->", x, y),
    ),
    "Mean Sum": lambda x, y: [
        gradient(lambda x, axis=axis: tf.reduce_mean(x, axis) * tf.reduce_sum(y, axis), x)
        for axis in (0, 1, [0, -1], None)
    ],
    "All Any Max Min": lambda x, y: [
        reduce(each, axis)
        for axis in (0, 2, None)
        for reduce, each in [
            (tf.reduce_all, x < 2),
            (tf.reduce_any, x > 2),
            (tf.reduce_max, x),
            (tf.reduce_min, ids(y)),
        ]
    ],
    "EuclideanNorm Prod": lambda x, y: (
        tf.math.reduce_euclidean_norm(x, 1),
        tf.reduce_prod(x, 2, True),
    ),
    "ArgMax ArgMin": lambda x, y: (tf.argmax(x, 1), tf.argmin(tf.transpose(x), 0)),
    "Cumprod Cumsum CumulativeLogsumexp ReverseV2": lambda x, y: (
        tf.math.cumprod(x, 1),
        tf.cumsum(x, -1),
        tf.math.cumulative_logsumexp(x, 1),
        tf.reverse(x, [1, 2]),
    ),
    "L2Loss": lambda x, y: nn.l2_loss(x),
    "Conv": lambda x, y: raw.Conv(
        input=image(x), filter=fixed(2, 2, 3, 2), strides=ONES[:4], padding="SAME"
    ),
    "Conv2D Conv2DBackpropInput Conv2DBackpropFilter": lambda x, y: gradient(
        lambda x, w: nn.conv2d(x, w, 1, "SAME"), image(x), fixed(2, 2, 3, 2)
    ),
    "Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2": lambda x, y: gradient(
        lambda x, w: nn.conv3d(x, w, ONES, "SAME"), volume(x), fixed(1, 2, 2, 3, 2)
    ),
    "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput "
    "DepthwiseConv2dNativeBackpropFilter BatchToSpaceND SpaceToBatchND": lambda x, y: gradient(
        lambda x, w: nn.depthwise_conv2d(x, w, ONES[:4], "SAME", dilations=[2, 1]),
        image(x),
        fixed(2, 2, 3, 2),
    ),
    "AdjustContrastv2 AdjustHue AdjustSaturation": lambda x, y: [
        raw.AdjustContrastv2(images=image(x), contrast_factor=2.0),
        raw.AdjustHue(images=image(x), delta=0.1),
        raw.AdjustSaturation(images=image(x * x), scale=0.5),
    ],
    "HSVToRGB RGBToHSV": lambda x, y: tf.image.hsv_to_rgb(
        tf.image.rgb_to_hsv(image(tf.sigmoid(x)))
    ),
    "AvgPool AvgPoolGrad": lambda x, y: gradient(lambda x: nn.avg_pool2d(x, *POOL), image(x)),
    "AvgPool3D AvgPool3DGrad": lambda x, y: gradient(
        lambda x: nn.avg_pool3d(x, *POOL_3D), volume(x)
    ),
    "MaxPool MaxPoolGrad MaxPoolGradGrad": lambda x, y: second_gradient(
        lambda x: nn.max_pool2d(x, *SHRINKING_POOL), image(x)
    ),
    "MaxPool3D MaxPool3DGrad MaxPool3DGradGrad": lambda x, y: second_gradient(
        lambda x: nn.max_pool3d(x, *SHRINKING_POOL_3D), volume(x)
    ),
    "MaxPoolV2 MaxPoolGradV2": lambda x, y: gradient(
        lambda x: raw.MaxPoolV2(input=x, **SIZES), image(x)
    ),
    "DepthToSpace SpaceToDepth": lambda x, y: nn.depth_to_space(nn.space_to_depth(image(x), 2), 2),
    "ExtractImagePatches ExtractVolumePatches": lambda x, y: (
        tf.image.extract_patches(image(x), [1, 2, 2, 1], ONES[:4], ONES[:4], "SAME"),
        tf.extract_volume_patches(volume(x), [1, 2, 1, 1, 1], ONES, "SAME"),
    ),
    "LRN LRNGrad": lambda x, y: gradient(lambda x: nn.local_response_normalization(x, 1), image(x)),
    "ResizeArea": lambda x, y: tf.image.resize(image(x), [2, 2], "area"),
    "ResizeBicubic ResizeBicubicGrad ResizeBilinear ResizeBilinearGrad "
    "ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate "
    "ScaleAndTranslateGrad": lambda x, y: [
        gradient(lambda x, way=way: tf.image.resize(x, [5, 3], way), image(x))
        for way in ("bicubic", "bilinear", "nearest", "lanczos3")
    ],
    "FusedBatchNormV3 FusedBatchNormGradV3": lambda x, y: fused(x, False),
    "fused batch normalisation in training": lambda x, y: (fused(x, True), fused(y, True, "NCHW")),
    "Rank Shape ShapeN Size": lambda x, y: (
        raw.Rank(input=x),
        raw.Shape(input=x, out_type=tf.int64),
        raw.ShapeN(input=[x, flat(y)]),
        raw.Size(input=x),
    ),
    "Reshape": lambda x, y: tf.reshape(
        tf.reshape(x, [-1, 3]) + tf.reshape(y, [-1, 3]), [tf.shape(x)[0], -1]
    ),
    "rows that are not outermost": lambda x, y: tf.reshape(
        tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, 6]) @ fixed(6, 2), [4, -1, 2]
    ),
    "EnsureShape ExpandDims Squeeze Transpose": lambda x, y: tf.transpose(
        tf.squeeze(tf.expand_dims(tf.ensure_shape(x, x.shape), 0), 0)
    ),
    "BroadcastTo Fill Tile": lambda x, y: (
        x * tf.fill(tf.shape(x), 2.0)
        + tf.broadcast_to(y[:, :1], tf.shape(x))
        + tf.tile(fixed(1, 4, 2), [tf.shape(x)[0], 1, 3])
        + tf.tile(y[:, :2], [1, 2, 1])
    ),
    "OneHot": lambda x, y: (tf.one_hot(ids(x), 4), tf.one_hot(ids(x), 4, axis=0)),
    "ConcatV2 Pack Unpack": lambda x, y: gradient(
        lambda x: tf.concat(tf.unstack(tf.stack([x, y]), axis=2), -1), x
    ),
    "batches that are joined": joined,
    "Split SplitV Slice": lambda x, y: (
        tf.split(x, 2, 1),
        tf.split(x, [1, -1], 2),
        gradient(lambda x: tf.slice(x, [0, 1, 0], [-1, 2, 3]), x),
    ),
    "StridedSlice StridedSliceGrad": lambda x, y: gradient(
        lambda x: x[None, :, 1:, ::-2] + x[..., 0, None, :3], x
    ),
    "Pad PadV2 MirrorPad MirrorPadGrad": lambda x, y: [
        gradient(lambda x, way=way: tf.pad(x, [[0, 0], [1, 2], [0, 1]], *way), x)
        for way in ([], ["CONSTANT", 3], ["REFLECT"])
    ],
    "ReverseSequence": lambda x, y: tf.reverse_sequence(x, ids(y[:, 0, 0]), 1, 0),
    "GatherV2 GatherNd": lambda x, y: (
        tf.gather(fixed(4, 2), ids(x)),
        tf.gather(x, [2, 0], axis=2),
        tf.gather(x, ids(y[:, 0]), batch_dims=1),
        tf.gather_nd(fixed(4, 4, 2), ids(x[..., :2])),
    ),
    "DenseBincount": lambda x, y: [
        raw.DenseBincount(input=ids(flat(x)), size=4, weights=each) for each in ([], flat(y))
    ],
    "ImageProjectiveTransformV3": lambda x, y: [
        raw.ImageProjectiveTransformV3(
            images=image(x),
            transforms=each / 9 + [1, 0, 0, 0, 1, 0, 0, 0],
            output_shape=[3, 3],
            fill_value=0,
            interpolation="BILINEAR",
        )
        for each in (flat(y)[:, :8], fixed(1, 8))
    ],
    "ResourceGather": lambda x, y: tf.gather(TABLES[0], ids(x)),
    "UnsortedSegmentSum": lambda x, y: tf.math.unsorted_segment_sum(x, ids(y[:, :, 0]), 4),
    "ResourceScatterAdd ResourceScatterSub": lambda x, y: (
        scattered(lambda table, rows: table.scatter_add(rows), TABLES[0], x),
        scattered(lambda table, rows: table.scatter_sub(rows), TABLES[1], y),
    ),
    "StatelessRandomNormalV2 StatelessRandomUniformIntV2 StatelessRandomUniformV2": lambda x, y: [
        noise(draw, each, **settings)
        for each in (x, x[:, :3, 0], tf.transpose(x))
        for draw, settings in [
            (tf.random.stateless_normal, {}),
            *(
                (tf.random.stateless_uniform, {"dtype": kind, "maxval": 9})
                for kind in ("float16", "float32", "float64", "int32", "int64")
            ),
        ]
    ],
    "StatelessRandomGammaV2 StatelessRandomGammaV3 StatelessRandomPoisson "
    "StatelessTruncatedNormalV2": lambda x, y: [
        x + raw.StatelessRandomGammaV2(shape=tf.shape(x), seed=[1, 2], alpha=2.0),
        noise(tf.random.stateless_gamma, x, alpha=2.0),
        noise(tf.random.stateless_poisson, x, lam=2.0),
        noise(tf.random.stateless_truncated_normal, x),
    ],
    "While EmptyTensorList TensorListReserve TensorListPushBack "
    "TensorListPopBack TensorListSetItem TensorListGetItem TensorListStack "
    "TensorListLength": lambda x, y: gradient(recurrence, x, fixed(6, 6)),
    "TensorListFromTensor TensorListElementShape TensorListResize": lambda x, y: listed(x),
    "If OptionalFromValue OptionalGetValue OptionalNone": lambda x, y: gradient(
        branched, x, fixed(6, 6)
    ),
    "OptionalHasValue": lambda x, y: tf.experimental.Optional.from_value(x).has_value(),
    "Case": lambda x, y: tf.switch_case(
        ids(tf.reduce_max(x), 3), [lambda: x, lambda: x * y, lambda: tf.ones_like(y)]
    ),
    "Assert": lambda x, y: (tf.debugging.assert_less(x, 1e9), x)[1],
    "a loop that ends when all rows are done": lambda x, y: tf.while_loop(
        lambda x: tf.reduce_max(x) > 0.1, lambda x: [x / 2 - tf.reduce_mean(x) / 9], [x]
    ),
    "a nested function": lambda x, y: gradient(
        tf.function(lambda x, w: tf.function(tf.tanh)(x @ w)), x, fixed(6, 2)
    ),
    "a compiled function": lambda x, y: gradient(
        tf.function(lambda x, w: (x - tf.reduce_mean(x, 0)) @ w, jit_compile=True), x, fixed(6, 2)
    ),
}

#: These need all rows.
GATHERING = {
    "AsString RegexFullMatch StaticRegexFullMatch StaticRegexReplace "
    "StringJoin StringLength StringLower StringStrip StringUpper": lambda x, y: [
        tf.strings.regex_full_match(text(x), "1"),
        tf.strings.regex_full_match(text(x), tf.constant("2")),
        tf.strings.length(
            tf.strings.regex_replace(
                tf.strings.strip(
                    tf.strings.upper(tf.strings.lower(tf.strings.join([text(x), text(y)])))
                ),
                "1",
                "abc",
            )
        ),
    ],
    "StringToHashBucket StringToHashBucketFast StringToHashBucketStrong "
    "StringToNumber": lambda x, y: [
        tf.strings.to_hash_bucket(text(x), 9),
        tf.strings.to_hash_bucket_fast(text(x), 9),
        tf.strings.to_hash_bucket_strong(text(x), 9, [1, 2]),
        tf.strings.to_number(text(x)) * y,
    ],
    "RaggedTensorToTensor": lambda x, y: (
        tf.RaggedTensor.from_tensor(x, ids(y[:, 0, 0])).to_tensor(shape=[None, 4, 6]) * y
    ),
    "SparseToDense SparseTensorDenseMatMul": lambda x, y: (
        tf.sparse.to_dense(sparse(x)) * flat(y),
        tf.sparse.sparse_dense_matmul(sparse(x), fixed(24, 6)) * y[:, 0],
    ),
    "along the rows": lambda x, y: [
        tf.cumsum(x),
        tf.reverse(x, [0]),
        tf.argmax(x),
        tf.reduce_prod(x, 0),
        x[1:],
        x[0],
        x[::2],
        tf.pad(x, [[1, 0], [0, 0], [0, 0]]),
        tf.tile(x, [2, 1, 1]),
        nn.softmax(x, 0),
        tf.reduce_mean(ids(x), 0),
    ],
    "every row with every other": lambda x, y: gradient(
        lambda x: nn.log_softmax(tf.matmul(flat(x), flat(y), transpose_b=True)), x
    ),
    "rows that are picked": lambda x, y: gradient(lambda x: tf.boolean_mask(x, y[:, :, 0] > 0), x),
    "a loop over the rows": lambda x, y: gradient(lambda x: tf.map_fn(tf.tanh, x), x),
    "a loop that changes the cut": lambda x, y: tf.while_loop(
        lambda at, _: at < 3,
        lambda at, z: (at + 1, tf.transpose(z) + 1),
        (0, tf.matmul(flat(x), flat(y), transpose_b=True)),
    )[1],
    "all axes of size 1 removed": lambda x, y: tf.squeeze(x[:, :1, :1]) * 2,
    "a convolution's sizes without the rows": lambda x, y: raw.Conv2DBackpropInput(
        input_sizes=[4, 2],
        filter=fixed(1, 1, 2, 3),
        out_backprop=image(x),
        strides=ONES[:4],
        padding="SAME",
    ),
    "Python": lambda x, y: tf.numpy_function(lambda x: x[::-1], [x], tf.float32) * y,
}
