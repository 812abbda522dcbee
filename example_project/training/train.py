"""Train a small network with one hidden layer, as most training scripts are written."""

import numpy as np
from evaluate import data, report

SEED = 42
HIDDEN = 256
STEPS = 1000
BATCH = 32
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.2

np.random.seed(SEED)
points, heights = data()[0]
model = {
    "w1": np.random.randn(2, HIDDEN) * 2,
    "b1": np.random.randn(HIDDEN),
    "w2": np.random.randn(HIDDEN, 1) / HIDDEN,
    "b2": np.zeros(1),
}

for step in range(STEPS):
    batch = np.random.randint(len(points), size=BATCH)
    hidden = np.tanh(points[batch] @ model["w1"] + model["b1"])
    error = (hidden @ model["w2"] + model["b2"] - heights[batch]) * 2 / BATCH
    back = error @ model["w2"].T * (1 - hidden**2)
    gradients = {
        "w1": points[batch].T @ back,
        "b1": back.sum(0),
        "w2": hidden.T @ error,
        "b2": error.sum(0),
    }
    for name, gradient in gradients.items():
        model[name] -= LEARNING_RATE * (1 - step / STEPS) * (gradient + WEIGHT_DECAY * model[name])

np.savez("model.npz", **model)
report(model)
