"""The Sersic constant bₙ, which puts half of the light within the radius: P(2n, bₙ) = 1/2."""

import math

import numpy as np

from pymc_lens.numerics.arrays import Array, Value, as_value
from pymc_lens.numerics.jit import jit
from pymc_lens.numerics.op import Kernel

_STEEPEST = 100.0  # The peak is e²⁰⁰ times the amplitude at this n.


@jit
def _digamma(x: float) -> float:
    total = 0.0
    while x < 12:
        total -= 1 / x
        x += 1
    z = 1 / (x * x)
    tail = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z / 132))))
    return total + math.log(x) - 0.5 / x - tail


@jit
def solve(n: float) -> tuple[float, float]:
    """bₙ and its derivative, by Newton's method on log P against log b."""
    if not 0 < n <= _STEEPEST:
        return np.nan, np.nan
    a = 2 * n
    log_gamma = math.lgamma(a + 1)
    # Both are lower bounds, and log P is concave, so the steps cannot overshoot.
    b = max(a - 1 / 3, math.exp((log_gamma - math.log(2)) / a))
    while True:
        # P = bᵃ exp(−b) / Γ(a + 1) · Σ bᵏ / ((a + 1) … (a + k))
        term, total, harmonic, total_by_a, k = 1.0, 1.0, 0.0, 0.0, 1
        while term > 1e-17 * total:
            inverse = 1 / (a + k)
            term *= b * inverse
            harmonic += inverse
            total += term
            total_by_a -= term * harmonic
            k += 1
        step = -(a * math.log(b) - b - log_gamma + math.log(2 * total)) * total / a
        if not abs(step) > 1e-11:
            by_a = total * (math.log(b) - _digamma(a + 1)) + total_by_a
            return b * math.exp(step), -2 * by_a * b / a
        b *= math.exp(step)


def _constants(n: Array) -> tuple[Array, Array]:
    b, slope = np.empty(n.size), np.empty(n.size)
    for i in range(n.size):
        b[i], slope[i] = solve(n[i])
    return b, slope


def _pullback(n: Array, slope: Array, weight: Array) -> tuple[Array]:
    return (slope * weight,)


_kernel = Kernel(_constants, _pullback, inputs="f1", outputs="f1", saved="f1")


def sersic_constant(n: Value) -> Value:
    """bₙ for a scalar or a vector of indices."""
    n = as_value(n)
    return _kernel(n) if n.ndim else _kernel(n[None])[0]
