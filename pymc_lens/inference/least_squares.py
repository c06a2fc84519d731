"""Levenberg-Marquardt for parameters with standard normal priors, some of them linear."""

from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import nnls

from pymc_lens.numerics.arrays import Array


class Problem(Protocol):
    """The cost to minimise is |residuals|² + |z|², where z has standard normal priors."""

    def settle(self, z: Array) -> tuple[Array, Array]:
        """`z` with its linear parameters at their best, and the residuals there."""

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        """Minus the residuals' derivative, a row for each of `z`, and which rows are linear."""


def minimise(
    problem: Problem, z: Array, steps: int = 20, tolerance: float = 0.1, fraction: float = 0.0
) -> tuple[Array, float]:
    """The best `z` and its cost, which is infinite if the start is impossible.

    Stops when a step gains less than `tolerance` plus `fraction` of the cost.
    """
    z, residuals = problem.settle(z)
    cost, damping = _cost(z, residuals), 1e-3
    if not np.isfinite(cost):
        return z, np.inf
    for _ in range(steps):
        rows, linear = problem.jacobian(z)
        curvature, slope = precision(rows), rows @ residuals - z
        # Linear parameters are solved afresh after each step, so they go undamped.
        scale = np.diag(np.where(linear, 1e-9, 1.0) * np.diag(curvature))
        before = cost
        for _ in range(7):
            step = _solve(curvature + damping * scale, slope)
            # One prior sd at a time: a longer leap tends to land in another minimum.
            step /= max(1.0, np.abs(step[~linear]).max(initial=0))
            trial, left = problem.settle(z + step)
            if (trial_cost := _cost(trial, left)) < cost:
                z, residuals, cost, damping = trial, left, trial_cost, max(damping / 8, 1e-9)
                break
            damping *= 6
        if before - cost < tolerance + fraction * cost:
            break
    return z, cost


def precision(rows: Array) -> Array:
    """The Gauss-Newton curvature of half the cost."""
    return rows @ rows.T + np.eye(len(rows))


def solve_linear(rows: Array, target: Array, lowest: Array) -> Array:
    """The z >= `lowest` that minimises |target - z @ rows|² + |z|². Bounds may be -inf."""
    curvature, slope = precision(rows), rows @ target
    z = _solve(curvature, slope)
    if not (z < lowest).any():
        return z
    # With the unbounded parameters first, the triangular factor's last block is a problem in
    # the bounded ones alone.
    order = np.argsort(np.isfinite(lowest), kind="stable")
    free, unit = np.isinf(lowest).sum(), np.sqrt(np.diag(curvature))[order]
    factor = np.linalg.cholesky(_balanced(curvature[np.ix_(order, order)], unit)).T
    goal = solve_triangular(factor, slope[order] / unit, trans="T")
    floor, block = (lowest[order] * unit)[free:], factor[free:, free:]
    bounded = floor + nnls(block, goal[free:] - block @ floor, maxiter=100 * len(z))[0]
    rest = np.linalg.solve(factor[:free, :free], goal[:free] - factor[:free, free:] @ bounded)
    z[order] = np.r_[rest, bounded] / unit
    return z


def _balanced(curvature: Array, unit: Array) -> Array:
    """With ones on the diagonal, and just enough more that rounding leaves it positive."""
    return curvature / np.outer(unit, unit) + 1e-13 * np.eye(len(unit))


def _solve(curvature: Array, slope: Array) -> Array:
    unit = np.sqrt(np.diag(curvature))
    factor = cho_factor(_balanced(curvature, unit), check_finite=False)
    return cho_solve(factor, slope / unit, check_finite=False) / unit


def _cost(z: Array, residuals: Array) -> float:
    return float(residuals @ residuals + z @ z)
