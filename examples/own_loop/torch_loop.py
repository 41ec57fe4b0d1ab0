"""A PyTorch loop on several workers. It goes on when one is lost, and needs no TensorFlow."""

import os

import digits
import torch
from torch import nn
from treadle import distributed, fs

train, held_out = (tuple(map(torch.as_tensor, rows)) for rows in digits.load())

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(digits.PIXELS, 64), nn.ReLU(), nn.Linear(64, digits.CLASSES))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def gradients_of(batch):
    images, labels = batch
    loss = nn.functional.cross_entropy(model(images), labels)
    return loss, torch.autograd.grad(loss, list(model.parameters()))


def save():
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def load(state):
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])


for step in distributed.steps(train, batch_size=64, epochs=10, shuffle=True, save=save, load=load):
    loss, gradients = step.average(gradients_of)
    for parameter, gradient in zip(model.parameters(), gradients):
        parameter.grad = gradient
    optimizer.step()
    distributed.report(step.number + 1, loss=loss)

if distributed.is_chief():
    with fs.open(os.environ.get("TREADLE_MODEL_DIR", ".") + "/digits.pt", "wb") as file:
        torch.save(model.state_dict(), file)
    images, labels = held_out
    print(f"held-out accuracy: {(model(images).argmax(1) == labels).float().mean():.3f}")
