"""Random steps: a few layers of ops on two batches, and an update from their gradients."""

import math
import random

import numpy as np
import tensorflow as tf


def sizes_of(x):
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


class RandomStep:
    """Its choices depend on the ranks and the true shapes alone, so any trace makes the same."""

    def __init__(self, seed):
        self.seed = seed
        choose = random.Random(seed)
        # Sizes that happen to equal the number of rows must mislead no rule.
        rows, self.width = choose.choice([4, 5, 6, 7]), choose.choice([2, 4])
        others, steps = choose.choice([2, 3, 9]), choose.choice([3, 4])
        self.shapes = [(rows, steps, self.width), (rows, self.width), (others, self.width)]
        values = np.random.default_rng(seed)
        self.arguments = [values.normal(size=shape) for shape in self.shapes]
        self.weights = [tf.Variable(values.normal(size=(self.width,) * rank)) for rank in (1, 2)]
        unknown = choose.choice([(), (0,), (0, 1)])
        self.specs = [
            tf.TensorSpec(
                [
                    None if at in unknown and at < len(shape) - 1 else size
                    for at, size in enumerate(shape)
                ],
                tf.float64,
            )
            for shape in self.shapes
        ]

    def __call__(self, *inputs):
        self.choose = random.Random(self.seed)
        changes = [name for name in dir(self) if name.startswith("change_")]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            self.pool = [*zip(inputs, self.shapes)]
            while len(self.pool) < 14:
                x, shape = self.choose.choice([*self.pool, *self.pool[-3:] * 3])
                made = getattr(self, self.choose.choice(changes))(x, shape)
                if made and 0 < len(made[1]) < 5 and math.prod(made[1]) < 2000:
                    self.pool.append(made)
            loss = tf.add_n([tf.reduce_mean(tf.sin(x)) for x, _ in self.pool[-5:]])
        *gradients, of_input = tape.gradient(
            loss, [*self.weights, inputs[1]], unconnected_gradients="zero"
        )
        for weight, gradient in zip(self.weights, gradients):
            weight.assign_sub(tf.convert_to_tensor(gradient))
        return loss, tf.convert_to_tensor(of_input), self.pool[-1][0]

    def axis(self, shape):
        return self.choose.randrange(len(shape))

    def partner(self, fits):
        return self.choose.choice([each for each in self.pool if fits(each[1])] or [(None, None)])

    # Each of these takes a tensor and its true shape, and gives the like or else nothing.

    def change_by_dense(self, x, shape):
        if shape[-1] == self.width:
            vector, matrix = self.weights
            x = tf.ensure_shape(x, [*x.shape[:-1], self.width])
            return tf.tanh(tf.tensordot(x, matrix, 1) + vector), shape

    def change_by_arithmetic(self, x, shape):
        def fits(other):
            return all(1 in pair or pair[0] == pair[1] for pair in zip(shape[::-1], other[::-1]))

        y, other = self.partner(fits)
        combine = self.choose.choice([tf.add, tf.subtract, tf.multiply, tf.math.squared_difference])
        return tf.tanh(combine(x, y)), np.broadcast_shapes(shape, other)

    def change_by_reduction(self, x, shape):
        axes = {self.axis(shape), self.axis(shape)}
        keeps = self.choose.random() < 0.5
        reduce = self.choose.choice([tf.reduce_sum, tf.reduce_mean, tf.reduce_logsumexp])
        return reduce(x, [*axes], keeps), np.zeros(shape).sum(tuple(axes), keepdims=keeps).shape

    def change_by_normalizing(self, x, shape):
        mean, variance = tf.nn.moments(x, [self.axis(shape)], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 0.1), shape

    def change_by_transposing(self, x, shape):
        order = self.choose.sample(range(len(shape)), len(shape))
        return tf.transpose(x, order), tuple(shape[axis] for axis in order)

    def change_by_merging_axes(self, x, shape):
        at, sizes = self.axis(shape), sizes_of(x)
        merged = self.choose.choice([-1, math.prod(sizes[at : at + 2])])
        return tf.reshape(x, [*sizes[:at], merged, *sizes[at + 2 :]]), (
            *shape[:at],
            math.prod(shape[at : at + 2]),
            *shape[at + 2 :],
        )

    def change_by_reshaping(self, x, shape):
        y, other = self.partner(lambda other: math.prod(other) == math.prod(shape))
        return tf.reshape(x, sizes_of(y)[::-1]), other[::-1]

    def change_by_joining(self, x, shape):
        at = self.axis(shape)
        y, other = self.partner(
            lambda other: (
                len(other) == len(shape)
                and other[:at] + other[at + 1 :] == shape[:at] + shape[at + 1 :]
            )
        )
        return tf.concat([x, y], at), (*shape[:at], shape[at] + other[at], *shape[at + 1 :])

    def change_by_slicing(self, x, shape):
        at = self.axis(shape)
        y, other = self.partner(lambda other: other[0] < shape[at])
        if y is not None:
            takes_front = self.choose.random() < 0.5
            piece = slice(sizes_of(y)[0]) if takes_front else slice(sizes_of(y)[0], None)
            size = other[0] if takes_front else shape[at] - other[0]
            return x[(slice(None),) * at + (piece,)], (*shape[:at], size, *shape[at + 1 :])

    def change_by_stacking(self, x, shape):
        at = self.axis((*shape, 0))
        parts = [x, tf.cos(x)][: self.choose.choice([1, 2])]
        return tf.stack(parts, at), (*shape[:at], len(parts), *shape[at:])

    def change_by_product(self, x, shape):
        y, other = self.partner(lambda other: len(other) == 2 and shape[-1] in other)
        if y is not None and len(shape) > 1:
            turns = other[0] != shape[-1]
            return tf.tanh(tf.matmul(x, y, transpose_b=turns)), (*shape[:-1], other[not turns])

    def change_along_an_axis(self, x, shape):
        change = self.choose.choice([tf.cumsum, tf.nn.softmax, lambda x, at: tf.reverse(x, [at])])
        return change(x, self.axis(shape)), shape

    def change_by_noise(self, x, shape):
        noise = tf.random.stateless_uniform(tf.shape(x), [self.seed, 1], dtype=x.dtype)
        return tf.where(noise > 0.3, x, tf.zeros_like(x)) + noise, shape

    def change_in_a_branch(self, x, shape):
        goes_left = tf.reduce_sum(self.pool[self.choose.randrange(3)][0]) > 0
        return tf.cond(
            goes_left, lambda: tf.sin(x) * x, lambda: tf.ones_like(x) * tf.reduce_mean(x)
        ), shape

    def change_in_a_loop(self, x, shape):
        if len(shape) > 1:
            scale = self.weights[0][0]
            return tf.scan(lambda state, row: tf.tanh(state * scale + row), x), shape
