"""Trains for three steps with each layer, loss, metric and optimizer that Keras exports.

With SHORT_LAST_BATCH=1 the last batch is shorter, so that Keras traces for an unknown batch size.
"""

import functools
import inspect
import os
import sys

import numpy as np
import tensorflow as tf
from cases import CASES, IS_KERAS_3, case, fit, keras, layers, main, note_plans
from export_layers import IDS, LAYERS, MOST_ROWS, NUMBERS, model_around

BATCH = 7  # cuts unevenly for two and for three workers, and is no other dimension's size
ROWS = MOST_ROWS - 2 if os.environ.get("SHORT_LAST_BATCH") == "1" else MOST_ROWS

EXCLUDED = {
    "an abstract base": "AbstractRNNCell Layer Loss Metric Optimizer Wrapper",
    "computes nothing, and starts every model here": "InputLayer",
    "needs JAX or PyTorch": "FlaxLayer JaxLayer TorchModuleWrapper",
}
if not IS_KERAS_3:
    EXCLUDED["Keras 2 itself cannot trace its training"] = "SpectralNormalization"

random = np.random.default_rng(2)
CLASSES = random.integers(0, 4, MOST_ROWS)
ROW_WEIGHTS = random.uniform(0.5, 1.5, MOST_ROWS).astype("float32")
# Each kind of task has targets, and the shape and activation of the output that predicts them.
TASKS = {
    "amounts": (random.uniform(0.5, 2, (MOST_ROWS, 4)).astype("float32"), [4], "softplus"),
    "flags": (random.integers(0, 2, (MOST_ROWS, 4)).astype("float32"), [4], "sigmoid"),
    "one_hot": (np.eye(4, dtype="float32")[CLASSES], [4], "softmax"),
    "classes": (CLASSES, [4], "softmax"),
    "transcripts": (random.integers(1, 4, (MOST_ROWS, 2)), [5, 4], None),
}
LOSSES = {
    "amounts": """CosineSimilarity Huber LogCosh MeanAbsoluteError MeanAbsolutePercentageError
        MeanSquaredError MeanSquaredLogarithmicError Poisson""",
    "flags": "BinaryCrossentropy BinaryFocalCrossentropy Dice Hinge SquaredHinge Tversky",
    "one_hot": "CategoricalCrossentropy CategoricalFocalCrossentropy CategoricalHinge KLDivergence",
    "classes": """CategoricalGeneralizedCrossEntropy Circle SparseCategoricalCrossentropy
        SparseCategoricalFocalCrossentropy""",
    "transcripts": "CTC",
}
METRICS = {
    "amounts": """ConcordanceCorrelation CosineSimilarity LogCoshError Mean MeanAbsoluteError
        MeanAbsolutePercentageError MeanMetricWrapper MeanRelativeError MeanSquaredError
        MeanSquaredLogarithmicError MeanTensor PearsonCorrelation Poisson R2Score
        RootMeanSquaredError Sum""",
    "flags": """AUC Accuracy BinaryAccuracy BinaryCrossentropy BinaryIoU FalseNegatives
        FalsePositives Hinge Precision PrecisionAtRecall Recall RecallAtPrecision
        SensitivityAtSpecificity SpecificityAtSensitivity SquaredHinge TrueNegatives
        TruePositives""",
    "one_hot": """CategoricalAccuracy CategoricalCrossentropy CategoricalHinge F1Score FBetaScore
        KLDivergence OneHotIoU OneHotMeanIoU TopKCategoricalAccuracy""",
    "classes": """IoU MeanIoU SparseCategoricalAccuracy SparseCategoricalCrossentropy
        SparseTopKCategoricalAccuracy""",
}
ARGUMENTS = {
    "Circle": {"gamma": 2.0},
    "FBetaScore": {"beta": 2.0, "average": "weighted"},
    "IoU": {"num_classes": 4, "target_class_ids": [0, 2], "sparse_y_pred": False},
    "MeanIoU": {"num_classes": 4, "sparse_y_pred": False},
    "MeanMetricWrapper": {"fn": lambda y, answer: tf.reduce_max(y - answer, axis=-1)},
    "MeanRelativeError": {"normalizer": [1.0, 2.0, 3.0, 4.0]},
    "OneHotIoU": {"num_classes": 4, "target_class_ids": [0, 2]},
    "OneHotMeanIoU": {"num_classes": 4},
    "PrecisionAtRecall": {"recall": 0.5},
    "RecallAtPrecision": {"precision": 0.4},
    "SensitivityAtSpecificity": {"specificity": 0.5},
    "SparseTopKCategoricalAccuracy": {"k": 2},
    "SpecificityAtSensitivity": {"sensitivity": 0.5},
    "TopKCategoricalAccuracy": {"k": 2},
}
# These metrics take other arguments than the targets and the output.
METRIC_INPUTS = {
    "Accuracy": lambda y, answer: (y, tf.round(answer)),
    "Mean": lambda y, answer: (answer,),
    "MeanTensor": lambda y, answer: (tf.reduce_max(answer, axis=0),),
    "Sum": lambda y, answer: (answer,),
}


def two_optimizers(kind):
    choices = keras.optimizers.OptimizerMap(keras.optimizers.SGD(0.05))
    choices[".*embedding.*"] = keras.optimizers.Adagrad(0.05)
    return kind(choices)


PLAIN_OPTIMIZERS = """Adafactor Adagrad Adam AdamW Adamax Ftrl Lamb Lion Muon Nadam RMSprop
    ScheduleFreeAdamW"""
OPTIMIZERS = {
    **dict.fromkeys(PLAIN_OPTIMIZERS.split(), lambda kind: kind(0.01)),
    "Adadelta": lambda kind: kind(1.0, epsilon=1e-4),
    "LossScaleOptimizer": lambda kind: kind(keras.optimizers.SGD(0.05), dynamic_growth_steps=2),
    "MultiOptimizer": two_optimizers,
    "SGD": lambda kind: kind(0.05, momentum=0.9, nesterov=True),
}


def exported(module, base):
    """The names of the module's classes, less the excluded. An alias counts as its class."""
    classes = [getattr(module, name) for name in dir(module)]
    names = {each.__name__ for each in classes if inspect.isclass(each) and issubclass(each, base)}
    return sorted(names - set(" ".join(EXCLUDED.values()).split()))


EXPORTED_LAYERS = exported(layers, layers.Layer)
EXPORTED_LOSSES = exported(keras.losses, keras.losses.Loss)
EXPORTED_METRICS = exported(keras.metrics, keras.metrics.Metric)
EXPORTED_OPTIMIZERS = exported(keras.optimizers, keras.optimizers.Optimizer)


def train(model, *data):
    rows = tf.data.Dataset.from_tensor_slices(tf.nest.map_structure(lambda x: x[:ROWS], data))
    model.optimizer.build(model.trainable_variables)  # which saves a second trace
    return fit(model, rows.batch(BATCH, drop_remainder=ROWS % BATCH == 0), epochs=1, shuffle=False)


def train_layer(name):
    model, arrays, first_layers = model_around(name)
    model.compile(keras.optimizers.SGD(0.02), "mse")
    watched = [*first_layers, model.layers[-1]]
    before = [layer.get_weights()[0] for layer in watched]
    result = train(model, tuple(arrays), NUMBERS[:, :2])
    for layer, kernel in zip(watched, before):
        assert (layer.get_weights()[0] != kernel).any(), f"no gradient reached {layer.name}"
    note_plans(name, model)
    return result


def head(task, hidden, name=None):
    _, shape, activation = TASKS[task]
    return layers.Reshape(shape, name=name)(layers.Dense(int(np.prod(shape)), activation)(hidden))


def train_losses(task, names, reduction, *row_weights):
    """One output for each loss, so that the history shows each under its name."""
    x = keras.Input([5])
    hidden = layers.Dense(6, "tanh")(x)
    model = keras.Model(x, [head(task, hidden, name) for name in names])
    losses = [getattr(keras.losses, n)(reduction=reduction, **ARGUMENTS.get(n, {})) for n in names]
    # A percentage is a hundred times as large as the other losses, and would drown them.
    shares = [0.01 if "Percentage" in name else 1.0 for name in names]
    model.compile(keras.optimizers.SGD(0.02), losses, loss_weights=shares)
    columns = [(column,) * len(names) for column in (TASKS[task][0], *row_weights)]
    return train(model, NUMBERS, *columns)


def metric_named(name):
    kind = getattr(keras.metrics, name)

    class Adapted(kind):
        def update_state(self, y_true, y_pred, sample_weight=None):
            return super().update_state(*METRIC_INPUTS[name](y_true, y_pred))

    return (Adapted if name in METRIC_INPUTS else kind)(name=name, **ARGUMENTS.get(name, {}))


def train_metrics(task, names):
    x = keras.Input([5])
    model = keras.Model(x, head(task, layers.Dense(6, "tanh")(x)))
    loss = "sparse_categorical_crossentropy" if task == "classes" else "mse"
    model.compile(keras.optimizers.SGD(0.1), loss, metrics=[metric_named(name) for name in names])
    result = train(model, NUMBERS, TASKS[task][0])
    assert set(names) <= result["history"].keys()
    return result


def train_optimizer(name):
    """An embedding's gradient is sparse, and optimizers have other code for those."""
    stack = [layers.Embedding(12, 4), layers.Flatten(), layers.Dense(3, "tanh"), layers.Dense(2)]
    model = keras.Sequential([keras.Input([5], dtype="int64"), *stack])
    model.compile(OPTIMIZERS[name](getattr(keras.optimizers, name)), "mse")
    return train(model, IDS, NUMBERS[:, :2])


@case
def every_export_is_covered():
    for names, covered in [
        (EXPORTED_LAYERS, LAYERS),
        (EXPORTED_LOSSES, " ".join(LOSSES.values()).split()),
        (EXPORTED_METRICS, " ".join(METRICS.values()).split()),
        (EXPORTED_OPTIMIZERS, OPTIMIZERS),
    ]:
        assert len(names) >= 10, f"the listing found only {names}"
        missing = sorted(set(names) - set(covered))
        assert not missing, f"Keras exports {missing}: add each to its table, or to EXCLUDED"
    return []


def add_cases():
    def add(name, *call):
        CASES[name] = functools.partial(*call)

    for name in EXPORTED_LAYERS:
        if name in LAYERS:
            add(name, train_layer, name)
    for task, text in LOSSES.items():
        if names := [name for name in text.split() if name in EXPORTED_LOSSES]:
            add(f"losses_of_{task}", train_losses, task, names, "sum_over_batch_size")
            add(f"weighted_sums_of_{task}", train_losses, task, names, "sum", ROW_WEIGHTS)
    if IS_KERAS_3:
        weighing = "mean_with_sample_weight", ROW_WEIGHTS
        add("a_loss_over_the_sum_of_weights", train_losses, "amounts", ["Huber"], *weighing)
    for task, text in METRICS.items():
        names = [name for name in text.split() if name in EXPORTED_METRICS]
        add(f"metrics_of_{task}", train_metrics, task, names)
    for name in EXPORTED_OPTIMIZERS:
        if name in OPTIMIZERS:
            add(name, train_optimizer, name)


add_cases()

if __name__ == "__main__":
    main(*sys.argv[1:])
