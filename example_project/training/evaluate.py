"""The task: learn a wavy surface from noisy points. As a script, this scores the saved model."""

import numpy as np

DATA_SEED = 0


def data():
    """Points and heights to train on, and others to validate on."""
    chance = np.random.default_rng(DATA_SEED)
    points = chance.uniform(-1, 1, (6000, 2))
    heights = np.sin(3 * points[:, :1]) * np.cos(2 * points[:, 1:])
    heights += chance.normal(0, 0.2, heights.shape)
    return (points[:2000], heights[:2000]), (points[2000:], heights[2000:])


def predict(model, points):
    return np.tanh(points @ model["w1"] + model["b1"]) @ model["w2"] + model["b2"]


def report(model):
    points, heights = data()[1]
    print(f"val_loss: {np.mean((predict(model, points) - heights) ** 2):.6f}")


if __name__ == "__main__":
    report(np.load("model.npz"))
