"""A JAX loop on several workers. It goes on when one is lost, and needs no TensorFlow."""

import os

import digits
import jax
import jax.numpy as jnp
import optax
from treadle import distributed, fs

train, held_out = digits.load()

first_key, second_key = jax.random.split(jax.random.key(0))
initializer = jax.nn.initializers.glorot_uniform()
params = {
    "hidden": initializer(first_key, (digits.PIXELS, 64)),
    "bias": jnp.zeros(64),
    "output": initializer(second_key, (64, digits.CLASSES)),
}
optimizer = optax.adam(0.01)
optimizer_state = optimizer.init(params)


def predict(params, images):
    return jax.nn.relu(images @ params["hidden"] + params["bias"]) @ params["output"]


@jax.jit
@jax.value_and_grad
def loss_and_gradients(params, images, labels):
    return optax.softmax_cross_entropy_with_integer_labels(predict(params, images), labels).mean()


@jax.jit
def update(params, optimizer_state, gradients):
    updates, optimizer_state = optimizer.update(gradients, optimizer_state)
    return optax.apply_updates(params, updates), optimizer_state


def gradients_of(batch):
    return loss_and_gradients(params, *batch)


def save():
    return params, optimizer_state


def load(state):
    global params, optimizer_state
    params, optimizer_state = state


for step in distributed.steps(train, batch_size=64, epochs=10, shuffle=True, save=save, load=load):
    loss, gradients = step.average(gradients_of)
    params, optimizer_state = update(params, optimizer_state, gradients)
    distributed.report(step.number + 1, loss=loss)

if distributed.is_chief():
    with fs.open(os.environ.get("TREADLE_MODEL_DIR", ".") + "/digits.npz", "wb") as file:
        jnp.savez(file, **params)
    images, labels = held_out
    print(f"held-out accuracy: {(predict(params, images).argmax(1) == labels).mean():.3f}")
