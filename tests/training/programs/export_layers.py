"""How to use each layer that Keras exports: its inputs, and a function that applies its class.

An input is the shape of a row of floats, which pass a trainable layer first, or a ready array.
"""

import tempfile

import numpy as np
import tensorflow as tf
from cases import IS_KERAS_3, keras, layers

MOST_ROWS = 21
random = np.random.default_rng(0)

VECTOR, SEQUENCE, IMAGE, VOLUME = (6,), (6, 4), (6, 8, 3), (4, 6, 4, 2)
IDS = random.integers(0, 9, (MOST_ROWS, 5))
WORDS = np.array(["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "yew"])[IDS]
SENTENCES = np.array([[" ".join(row[: 1 + at % 5])] for at, row in enumerate(WORDS)])
# For layers that pass no gradient, or have steps at which a rounding error would tip a value over.
PIXELS = random.uniform(0, 1, (MOST_ROWS, *IMAGE)).astype("float32")
NUMBERS = random.normal(size=(MOST_ROWS, 5)).astype("float32")
UNIT = {"value_range": (0, 1)}


def made(*arguments, **keywords):
    return lambda kind, x: kind(*arguments, **keywords)(x)


def of_any_size(*arguments):
    return lambda kind, x: layers.GlobalAveragePooling2D()(kind(*arguments)(x))


def attending(*arguments, **keywords):
    return lambda kind, x: kind(*arguments, **keywords)(*x, use_causal_mask=True)


def in_a_loop(kind, x):
    return layers.RNN(kind(3))(x)


def masking(kind, x):
    blanks = layers.Lambda(lambda x: x * tf.cast(x[..., :1] > 0.4, x.dtype))(x)
    return layers.SimpleRNN(3)(kind()(blanks))


def saved_model(kind, x):
    module = tf.Module()
    module.scale = tf.Variable(np.linspace(1, 2, 6, dtype="float32"))
    signature = [tf.TensorSpec([None, 6])]
    module.serve = tf.function(lambda x: tf.tanh(x * module.scale), input_signature=signature)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        return kind(folder)(x)


def boxes(kind, x):
    images, corners, labels = x
    scene = {"images": images, "bounding_boxes": {"boxes": corners, "labels": labels}}
    return kind(5, bounding_box_format="xyxy")(scene)["bounding_boxes"]["boxes"]


def there_and_back(kind, x):
    table = kind(9, 4)
    return table(table(x), reverse=True)


def mel_spectrogram(kind, x):
    decibels = kind(16, 8, sampling_rate=800, num_mel_bins=3, min_freq=40)(x)
    return layers.Rescaling(0.05)(decibels)


def feature_columns(kind, x):
    return kind([tf.feature_column.numeric_column("x", VECTOR)])({"x": x})


def by_rank(pattern, *arguments, **keywords):
    shapes = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}
    return {pattern.format(n): (shapes[n], made(*arguments, **keywords)) for n in shapes}


def alike(names, inputs, use):
    return dict.fromkeys(names.split(), (inputs, use))


LAYERS = {
    "Dense": (SEQUENCE, made(3, "gelu")),
    "TernaryDense": (VECTOR, made(3)),
    "EinsumDense": (SEQUENCE, made("abc,cde->abde", (6, 2, 3), bias_axes="de")),
    "Embedding": (IDS, made(9, 4)),
    "ReversibleEmbedding": (IDS, there_and_back),
    "Identity": (VECTOR, made()),
    "Lambda": (VECTOR, made(lambda x: x * tf.sin(x))),
    "Masking": (SEQUENCE, masking),
    "TFSMLayer": (VECTOR, saved_model),
    "DenseFeatures": (VECTOR, feature_columns),
    # Activations
    "Activation": (VECTOR, made("swish")),
    **alike("ELU LeakyReLU PReLU ReLU Softmax", SEQUENCE, made()),
    "ThresholdedReLU": (VECTOR, made(0.3)),
    # Convolutions and pooling
    **by_rank("Conv{}D", 2, 3),
    **by_rank("Conv{}DTranspose", 2, 3, strides=2, padding="same"),
    "DepthwiseConv1D": (SEQUENCE, made(3, depth_multiplier=2)),
    "DepthwiseConv2D": (IMAGE, made(3)),
    "SeparableConv1D": (SEQUENCE, made(2, 3)),
    "SeparableConv2D": (IMAGE, made(2, 3)),
    "LocallyConnected1D": (SEQUENCE, made(2, 3)),
    "LocallyConnected2D": (IMAGE, made(2, 5)),
    **by_rank("AveragePooling{}D", 2),
    **by_rank("MaxPooling{}D", 2),
    **by_rank("AdaptiveAveragePooling{}D", 2),
    **by_rank("AdaptiveMaxPooling{}D", 2),
    **by_rank("GlobalAveragePooling{}D"),
    **by_rank("GlobalMaxPooling{}D"),
    # Normalisation and regularisation
    "BatchNormalization": (IMAGE, made(momentum=0.5)),
    "GroupNormalization": (SEQUENCE, made(2)),
    **alike("LayerNormalization RMSNormalization UnitNormalization", SEQUENCE, made()),
    "SpectralNormalization": (VECTOR, lambda kind, x: kind(layers.Dense(3))(x)),
    "ActivityRegularization": (VECTOR, made(l1=0.01, l2=0.02)),
    **alike("AlphaDropout Dropout GaussianDropout GaussianNoise", SEQUENCE, made(0.3)),
    **by_rank("SpatialDropout{}D", 0.3),
    # Attention
    **alike("AdditiveAttention Attention", [SEQUENCE, (5, 4)], made(use_scale=True, dropout=0.2)),
    "MultiHeadAttention": ([SEQUENCE, SEQUENCE], attending(2, 3, dropout=0.2)),
    "GroupedQueryAttention": ([SEQUENCE, SEQUENCE], attending(3, 4, 2)),
    # Recurrence
    **alike("GRU LSTM SimpleRNN", SEQUENCE, made(3, return_sequences=True)),
    **alike("GRUCell LSTMCell SimpleRNNCell", SEQUENCE, in_a_loop),
    "RNN": (SEQUENCE, lambda kind, x: kind(layers.SimpleRNNCell(3), unroll=True)(x)),
    "StackedRNNCells": (
        SEQUENCE,
        lambda kind, x: layers.RNN(kind([layers.SimpleRNNCell(3), layers.SimpleRNNCell(2)]))(x),
    ),
    "Bidirectional": (SEQUENCE, lambda kind, x: kind(layers.SimpleRNN(3))(x)),
    "TimeDistributed": ((3, 4), lambda kind, x: kind(layers.Dense(2))(x)),
    "ConvLSTM1D": ((2, 6, 3), made(2, 3)),
    "ConvLSTM2D": ((2, 4, 5, 3), made(2, 3)),
    "ConvLSTM3D": ((2, 3, 4, 3, 2), made(2, 2)),
    # Reshaping and merging
    "Flatten": (IMAGE, made()),
    "Permute": (IMAGE, made((3, 1, 2))),
    "RepeatVector": (VECTOR, made(3)),
    "Reshape": (IMAGE, made((-1, 4))),
    **by_rank("Cropping{}D", 1),
    **by_rank("UpSampling{}D", 2),
    **by_rank("ZeroPadding{}D", 1),
    **alike("Add Average Concatenate Maximum Minimum Multiply Subtract", [SEQUENCE] * 2, made()),
    "Dot": ([SEQUENCE, (5, 4)], made(2, normalize=True)),
    # Numbers, categories, text and sound
    "Normalization": (VECTOR, made(mean=0.5, variance=0.25)),
    "Rescaling": (IMAGE, made(2.0, -1.0)),
    "Discretization": (NUMBERS, made([-1.0, 0.0, 1.0])),
    "CategoryEncoding": (IDS, made(9, "count")),
    "Hashing": (WORDS, made(6, output_mode="multi_hot")),
    "HashedCrossing": ([IDS[:, :1], IDS[:, 1:2]], made(6, output_mode="one_hot")),
    "IntegerLookup": (IDS, made(vocabulary=[5, 3, 1, 8], output_mode="multi_hot")),
    "StringLookup": (WORDS, made(vocabulary=["oak", "elm", "ash"])),
    "TextVectorization": (
        SENTENCES,
        made(vocabulary=["oak", "elm", "ash"], output_sequence_length=4),
    ),
    "MelSpectrogram": ((32,), mel_spectrogram),
    "STFTSpectrogram": ((24, 1), made("real", 8, 4, 8)),
    # Images
    "CenterCrop": (IMAGE, made(4, 5)),
    "Resizing": (IMAGE, made(4, 5)),
    "RandomCrop": (IMAGE, made(4, 5)),
    "RandomFlip": (IMAGE, made()),
    **alike("RandomHeight RandomWidth", IMAGE, of_any_size(0.4)),
    **alike("RandomRotation RandomZoom", IMAGE, made(0.2)),
    **alike("RandomShear RandomTranslation", IMAGE, made(0.2, 0.2)),
    "RandomBrightness": (IMAGE, made(0.2, **UNIT)),
    "RandomContrast": (IMAGE, made(0.2, **UNIT)) if IS_KERAS_3 else (PIXELS, made(0.2)),
    **alike("RandomColorDegeneration RandomSharpness", IMAGE, made(0.5, **UNIT)),
    **alike("RandomErasing RandomGaussianBlur RandomInvert", IMAGE, made(0.8, **UNIT)),
    "RandomElasticTransform": (IMAGE, made(**UNIT)),
    "RandomPerspective": (IMAGE, made(scale=0.3)),
    "RandomGrayscale": (IMAGE, made()),
    "AutoContrast": (IMAGE, made(**UNIT)),
    **alike("CutMix MixUp Mosaic", IMAGE, made()),
    **alike("RandomHue RandomSaturation", PIXELS, made(0.3, **UNIT)),
    "RandomColorJitter": (PIXELS, made((0, 1), 0.2, 0.2, 0.2, 0.2)),
    "RandomPosterization": (PIXELS, made(3, **UNIT)),
    "Solarization": (PIXELS, made(0.1, 0.5, **UNIT)),
    "Equalization": (PIXELS, made(bins=8, **UNIT)),
    "ContrastLimitedAdaptiveHistogramEqualization": (PIXELS, made(tile_grid_size=(2, 2), **UNIT)),
    "AugMix": (PIXELS, made(num_chains=1, chain_depth=1, all_ops=False, **UNIT)),
    "RandAugment": (PIXELS, made(num_ops=1, **UNIT)),
    "MaxNumBoundingBoxes": ([PIXELS, (3, 4), IDS[:, :3]], boxes),
    "Pipeline": (IMAGE, lambda kind, x: kind([layers.RandomFlip(), layers.Rescaling(2.0)])(x)),
}


def model_around(name):
    """The model, a list of its inputs' arrays, and its trainable layers before the named one."""
    wanted, use = LAYERS[name]
    random = np.random.default_rng(1)
    inputs, arrays, first_layers, prepared = [], [], [], []
    for each in wanted if isinstance(wanted, list) else [wanted]:
        is_shape = isinstance(each, tuple)
        array = random.normal(size=(MOST_ROWS, *each)).astype("float32") if is_shape else each
        x = keras.Input(array.shape[1:], dtype=tf.constant(array).dtype.name)
        inputs.append(x)
        arrays.append(array)
        if is_shape:
            # Image layers take values from 0 to 1.
            first_layers.append(layers.Dense(each[-1], "sigmoid" if each == IMAGE else "tanh"))
            x = first_layers[-1](x)
        prepared.append(x)
    x = use(getattr(layers, name), prepared if isinstance(wanted, list) else prepared[0])
    return keras.Model(inputs, layers.Dense(2)(layers.Flatten()(x))), arrays, first_layers
