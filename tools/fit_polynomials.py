"""Prints the coefficients in the backends' math headers, lowest power first. Needs mpmath, numpy.

Each is a weighted minimax fit by Lawson's iteration. Coefficients are rounded one at a time and
the rest fitted again, so that later ones make up for the rounding of earlier ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import mpmath as mp
import numpy as np
from numpy.typing import NDArray

Function = Callable[[Any], Any]
Array: TypeAlias = NDArray[np.float64]


class Fit(NamedTuple):
    """Minimises the largest |polynomial(x) - target(x)| * weight(x) on [low, high]."""

    name: str
    terms: int
    low: float
    high: float
    target: Function
    weight: Function
    precision: type = np.float32


def after_one(name: str, terms: int, reach: float, f: Function, precision: type) -> Fit:
    """f(x) = 1 + x P(x), to a relative error."""
    return Fit(name, terms, -reach, reach, lambda x: (f(x) - 1) / x, lambda x: x / f(x), precision)


def odd(name: str, terms: int, reach: float, f: Function) -> Fit:
    """f(x) = x + x^3 P(x^2), to a relative error."""

    def target(s: Any) -> Any:
        return (f(mp.sqrt(s)) / mp.sqrt(s) - 1) / s

    return Fit(name, terms, 0, reach**2, target, lambda s: s * mp.sqrt(s) / f(mp.sqrt(s)))


def over_x(name: str, terms: int, reach: float, f: Function) -> Fit:
    """f(x) = x P(x), to a relative error."""
    return Fit(name, terms, -reach, reach, lambda x: f(x) / x, lambda x: x / f(x))


def two_to(x: Any) -> Any:
    return mp.mpf(2) ** x


def normal_tails(x: Any) -> Any:
    return mp.erfc(x / mp.sqrt(2))


def scaled_erfc(t: Any) -> Any:
    x = 2 / t - 2
    return mp.erfc(x) * mp.exp(x * x) / t


def log2_over_ratio(square: Any) -> Any:
    return 2 * mp.atanh(mp.sqrt(square)) / mp.sqrt(square) / mp.ln2


FITS = [
    after_one("exp", 5, 0.3467, mp.exp, np.float32),
    after_one("exp2", 5, 0.5, two_to, np.float32),
    after_one("wide exp2", 7, 0.5, two_to, np.float64),
    Fit("expm1", 5, -0.3467, 0.3467, lambda x: (mp.expm1(x) - x) / x**2, lambda x: x),
    over_x("exp2m1", 6, 0.5, lambda x: two_to(x) - 1),
    Fit("log", 8, -0.293, 0.4143, lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x)),
    Fit("wide log2", 5, 0, 0.02944, log2_over_ratio, lambda s: 1, np.float64),
    odd("sin", 4, 1.58, mp.sin),
    odd("tan", 6, 0.795, mp.tan),
    odd("tanh, on a GPU", 5, 0.625, mp.tanh),
    odd("asin", 5, 0.5, mp.asin),
    odd("atan", 8, 1, mp.atan),
    Fit(
        "erf",
        8,
        0,
        4,
        lambda x: mp.log(mp.erfc(x), 2) / x,
        lambda x: x * mp.ln2 * mp.erfc(x) / mp.erf(x),
    ),
    Fit(
        "gelu",
        7,
        0,
        6,
        lambda x: mp.log(normal_tails(x), 2) / x,
        lambda x: x * mp.ln2 * normal_tails(x) / 2,
    ),
    Fit("erfc", 11, 0.16, 1, scaled_erfc, lambda t: 1 / scaled_erfc(t), np.float64),
]


def minimax(basis: Array, values: Array) -> Array:
    emphasis = np.ones(len(values))
    for _ in range(300):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], values * root, rcond=None)[0]
        emphasis *= np.abs(basis @ solution - values) + 1e-30
        emphasis /= emphasis.sum()
    return np.asarray(solution, dtype=np.float64)


def solve(fit: Fit) -> tuple[list[Any], float]:
    nodes = (1 - np.cos(np.pi * (np.arange(600) + 0.5) / 600)) / 2
    points = fit.low + (fit.high - fit.low) * nodes
    weights = np.array([abs(float(fit.weight(mp.mpf(x)))) for x in points])
    rest = np.array([float(fit.target(mp.mpf(x))) for x in points]) * weights
    basis = np.vander(points, fit.terms, increasing=True) * weights[:, None]
    coefficients = []
    for power in range(fit.terms):
        coefficients.append(fit.precision(minimax(basis[:, power:], rest)[0]))
        rest -= basis[:, power] * float(coefficients[-1])
    return coefficients, float(np.abs(rest).max())


def main() -> None:
    mp.mp.dps = 40
    for fit in FITS:
        coefficients, error = solve(fit)
        suffix = "F" if fit.precision is np.float32 else ""
        print(f"{fit.name} (error {error:.1e}):", ", ".join(str(c) + suffix for c in coefficients))


if __name__ == "__main__":
    main()
