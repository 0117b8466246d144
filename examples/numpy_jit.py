"""Trains a small classifier with plain NumPy code, compiled by @jitind.jit. It needs no torch."""

from typing import TypeAlias

import jitind
import numpy as np

Array: TypeAlias = np.ndarray
Weights: TypeAlias = dict[str, Array]


@jitind.jit
def forward(weights: Weights, points: Array) -> tuple[Array, Array]:
    hidden = np.tanh(points @ weights["w1"] + weights["b1"])
    scores = hidden @ weights["w2"]
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, exponentials / exponentials.sum(axis=1, keepdims=True)


@jitind.jit
def step(weights: Weights, points: Array, targets: Array, rate: float) -> np.float32:
    """One step of gradient descent, in place. A new rate costs no compile."""
    hidden, chances = forward(weights, points)
    score_gradient = (chances - targets) / points.shape[0]
    hidden_gradient = score_gradient @ weights["w2"].T * (1 - hidden**2)
    weights["w2"] -= rate * (hidden.T @ score_gradient)
    weights["w1"] -= rate * (points.T @ hidden_gradient)
    weights["b1"] -= rate * hidden_gradient.sum(axis=0)
    return -(targets * np.log(chances + 1e-9)).sum(axis=1).mean()


def make_batch(random: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Points in the plane, and whether each lies outside the unit circle."""
    points = random.standard_normal((count, 2), np.float32)
    labels = (np.linalg.norm(points, axis=1) > 1).astype(int)
    return points, np.eye(2, dtype=np.float32)[labels]


def main() -> None:
    random = np.random.default_rng(0)
    shapes = {"w1": (2, 16), "b1": (16,), "w2": (16, 2)}
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    for number in range(1001):
        points, targets = make_batch(random, random.integers(64, 256))
        loss = step(weights, points, targets, 0.5 * 0.999**number)
        if number % 250 == 0:
            print(f"step {number:4}: loss {loss:.3f} on {len(points)} points")

    points, targets = make_batch(random, 2000)
    _, chances = forward(weights, points)
    accuracy = np.mean(chances.argmax(axis=1) == targets.argmax(axis=1))
    counts = jitind.metrics()
    variants = counts["compiles"] + counts["cache_hits"]
    print(f"accuracy {accuracy:.1%}; {variants} variants, {counts['kernel_launches']} launches")
    if accuracy < 0.95:
        raise SystemExit("the network did not learn")


if __name__ == "__main__":
    main()
