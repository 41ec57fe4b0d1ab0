"""Cases of fit_cases.py whose step is more than a mean over independent rows."""

import numpy as np
import tensorflow as tf
from cases import case, descend, evaluate, fit, keras, keras_3_case, layers
from small_problem import LABELS, ROWS, X, Y, batches, network, row_table, stacked
from treadle import distributed


class WithLoss(keras.Model):
    """Descends `loss_of(model, x, y)`, whatever shape that has."""

    def __init__(self, loss_of, rate=0.05):
        super().__init__()
        self.hidden, self.last = layers.Dense(4, "tanh"), layers.Dense(1)
        self.loss_of = loss_of
        self(X[:1])
        self.compile(keras.optimizers.SGD(rate))

    def call(self, x):
        return self.last(self.hidden(x))

    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = self.loss_of(self, *data)
        descend(self.optimizer, tape, loss, self.trainable_variables)
        return {"error": tf.reduce_mean(loss)}


def squares(model, x, y):
    return tf.reduce_sum((model(x) - y) ** 2, axis=1)


@case
def a_step_that_sums_its_rows_losses():
    model = WithLoss(lambda *step: tf.reduce_sum(squares(*step)), 0.003)
    return fit(model, X, Y, batch_size=16)


@case
def a_step_that_gives_the_tape_a_loss_for_each_row():
    return fit(WithLoss(squares, 0.003), X, Y, batch_size=16)


@case
def a_constant_batch_size():
    def loss_of(model, x, y):
        ramp = tf.reshape(tf.linspace(0.0, 1.0, 16), [16, 1])
        each = squares(model, tf.reshape(x, [16, 5]), y * ramp + tf.ones([16, 1]))
        return tf.nn.compute_average_loss(each, global_batch_size=16)

    return fit(WithLoss(loss_of), X[:48], Y[:48], batch_size=16)


@case
def a_gradient_inside_the_tape_and_a_rate_that_starts_at_zero():
    class Model(WithLoss):
        def train_step(self, data):
            with tf.GradientTape(persistent=True) as tape:
                loss = tf.reduce_mean(self.loss_of(self, *data))
                gradients = tape.gradient(loss, self.trainable_variables)
            self.optimizer.apply_gradients(zip(gradients, self.trainable_variables))
            return {"error": loss}

    rising = keras.optimizers.schedules.PolynomialDecay(0.0, 4, 0.1)
    return fit(Model(squares, rising), X, Y, batch_size=16)


@case
def outputs_that_depend_on_other_rows():
    def loss_of(model, x, y):
        hidden = model.hidden(x)
        everything = tf.tensordot(hidden, tf.reverse(hidden, [0]), 2)
        so_far = tf.cumsum(hidden) - tf.roll(hidden, 1, axis=0) + hidden[:1]
        return tf.reduce_mean((model.last(0.2 * so_far) + 0.02 * everything - y) ** 2)

    return fit(WithLoss(loss_of), X, Y, batch_size=16)


@case
def a_loss_on_the_hardest_rows():
    model = WithLoss(lambda *step: tf.reduce_mean(tf.math.top_k(squares(*step), 3).values), 0.01)
    return fit(model, X[:43], Y[:43], batch_size=16)


class Penalty(layers.Layer):
    def __init__(self, axis):
        super().__init__()
        self.axis = axis

    def call(self, x):
        self.add_loss(0.02 * tf.reduce_sum(x**2, self.axis))
        return x


@case
def an_added_loss_that_is_summed():
    return fit(stacked(layers.Dense(3), Penalty(axis=None), rate=0.01), X, Y, batch_size=16)


@keras_3_case
def an_added_loss_for_each_row():
    return fit(stacked(layers.Dense(3), Penalty(axis=1), rate=0.01), X, Y, batch_size=16)


@case
def activity_regularisers():
    first = layers.Dense(6, "tanh", activity_regularizer=keras.regularizers.L2(0.02))
    second = layers.Dense(4, activity_regularizer=keras.regularizers.L1(0.01))
    return fit(stacked(first, second), X, Y, batch_size=16, validation_data=(X, Y))


class WorstError(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="worst")
        self.worst = self.add_weight(name="worst", shape=(), initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.worst.assign(tf.maximum(self.worst, tf.reduce_max(tf.abs(y_true - y_pred))))

    def result(self):
        return tf.identity(self.worst)


@case
def a_maximum_as_a_metric():
    model = network(optimizer="sgd", metrics=[WorstError()])
    return [fit(model, X, Y, batch_size=16), evaluate(model, X, Y, batch_size=16)]


@case
def a_sum_of_one_number_for_each_step():
    class Model(WithLoss):
        def build(self, shape):
            self.total = keras.metrics.Sum(name="total")
            self.count = keras.metrics.Sum(name="count")

        def train_step(self, data):
            self.total.update_state(super().train_step(data)["error"])
            self.count.update_state(1.0)
            return {"total": self.total.result(), "count": self.count.result()}

    model = Model(lambda *step: tf.reduce_mean(squares(*step)))
    return fit(model, X, Y, batch_size=16)


@case
def a_stateful_lstm():
    recurrent = layers.LSTM(3, stateful=True)
    model = keras.Sequential([keras.Input([5, 1], batch_size=7), recurrent, layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    result = fit(model, X[:, :, None], Y, batch_size=7, shuffle=False)
    return [result, [state.numpy() for state in recurrent.states]]


@case
def batch_normalisation_of_one_row_for_each_worker():
    # Two close rows have a tiny variance. The default epsilon would let that magnify rounding.
    def model():
        return stacked(layers.Dense(3), layers.BatchNormalization(epsilon=0.1), rate=0.02)

    return [fit(model(), X[:6], Y[:6], batch_size=rows) for rows in (2, 3)]


@case
def synchronised_batch_normalisation():
    model = stacked(layers.Dense(3), layers.BatchNormalization(momentum=0.5, synchronized=True))
    return fit(model, X[:43], Y[:43], batch_size=16)


@case
def a_numpy_function_in_the_step():
    def by_rank(y):
        return (1 + y[:, 0].argsort().argsort() / len(y)).astype("float32")

    def loss_of(model, x, y):
        weights = tf.numpy_function(by_rank, [y], tf.float32)
        return tf.reduce_mean(tf.reshape(weights, [-1]) * squares(model, x, y))

    return fit(WithLoss(loss_of), X, Y, batch_size=16)


@case
def a_branch_that_depends_on_the_whole_batch():
    def loss_of(model, x, y):
        return tf.cond(
            tf.reduce_mean(y) > 0.5,
            lambda: tf.reduce_mean(squares(model, x, y)),
            lambda: 0.1 * tf.reduce_sum(tf.abs(model(2 * x) - y)),
        )

    taken = {bool(LABELS[at : at + 7].mean() > 0.5) for at in range(0, len(X), 7)}
    assert taken == {False, True}
    return fit(WithLoss(loss_of), X, LABELS, batch_size=7, shuffle=False)


@case
def a_loop_whose_length_depends_on_the_whole_batch():
    def loss_of(model, x, y):
        def halve(size, hidden):
            return size / 2, tf.tanh(hidden + 0.5 * tf.reduce_mean(hidden, axis=0))

        start = tf.abs(y), model.hidden(x)
        _, hidden = tf.while_loop(lambda size, _: tf.reduce_max(size) > 1, halve, start)
        return tf.reduce_mean((model.last(hidden) - y) ** 2)

    return fit(WithLoss(loss_of), X, Y, batch_size=16)


@case
def a_loop_over_the_rows():
    def loss_of(model, x, y):
        return tf.reduce_mean(tf.map_fn(lambda row: tf.reduce_sum(row**2)[None], model(x) - y))

    return fit(WithLoss(loss_of), X, Y, batch_size=16)


@case
def nested_functions():
    @tf.function
    def centred(x):
        return x - tf.reduce_mean(x, axis=0)

    @tf.function
    def loss_of(model, x, y):
        return tf.reduce_mean((model.last(centred(model.hidden(x))) - y) ** 2)

    return fit(WithLoss(loss_of), X, Y, batch_size=16)


@case
def unseeded_noise_for_each_row():
    keras.utils.set_random_seed(1)  # on all workers, which must not make them draw alike
    noise = layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x)))
    numbers = np.arange(ROWS)[:, None]
    result = fit(row_table(ROWS, noise), numbers, 0.0 * numbers, batch_size=7, epochs=1)
    draws = result["weights"][0] * -7 / 2  # each row's weight took one step down its noise squared
    assert len(np.unique(draws)) == ROWS
    assert 0.5 < draws.std() < 1.5
    return {"only among workers": result}


@case
def collective_calls_in_the_step():
    class Model(WithLoss):
        def train_step(self, data):
            x, y = distributed.all_gather(data)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(self.loss_of(self, x, y))
            rows = tf.cast(tf.shape(x)[0], tf.float32)
            gradients = tape.gradient(loss, self.trainable_variables)
            gradients = distributed.average_gradients(gradients, rows)
            self.optimizer.apply_gradients(zip(gradients, self.trainable_variables))
            return {
                "error": distributed.all_reduce(loss, "mean"),
                "rows": distributed.all_reduce(rows),
                "largest": distributed.all_reduce(tf.reduce_max(data[1]), "max"),
                "total": tf.reduce_sum(distributed.broadcast(data[1])),
            }

    return fit(Model(squares), X[:43], Y[:43], batch_size=16)


@case
def a_callback_that_compiles_anew():
    model = network(optimizer="sgd")

    def compile_anew(epoch, logs):
        model.compile("sgd", "mae")
        model.make_train_function(force=True)

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=compile_anew)]
    return fit(model, batches(X, Y), validation_data=batches(X, Y), callbacks=callbacks)


@case
def an_eager_step_with_four_columns_and_parts_that_have_no_config():
    class Rate(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1 / tf.cast(step + 1, tf.float32)

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.unused = layers.Dense(1), layers.TextVectorization()

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((self.dense(data[0] * data[1]) - data[2] * data[3]) ** 2)
            descend(self.optimizer, tape, loss, self.dense.trainable_weights)
            return {"error": loss}

    model = Model()
    model.compile(keras.optimizers.SGD(Rate()), run_eagerly=True)
    history = distributed.fit(model, batches(X, X, Y, Y), verbose=0)
    return [history.history, model.dense.get_weights()]
