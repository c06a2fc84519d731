"""The Bayes factor of a nested model, from the larger model's draws alone."""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from pytensor.graph.traversal import ancestors
from scipy.stats import gamma, qmc

from pymc_lens.errors import InputError
from pymc_lens.numerics.arrays import Array
from pymc_lens.quasar.optics import INTERPRETED

MIN_NEAR = 100
_NEAR = 0.75  # In posterior standard deviations.


class BayesFactor(NamedTuple):
    """ln B in favour of the larger model, with its error, or else a 95% lower bound on it."""

    log_factor: float
    sd: float | None
    is_bound: bool

    def __str__(self) -> str:
        if self.is_bound:
            return f"ln B > {self.log_factor:.1f}"
        return f"ln B = {self.log_factor:.2f} ± {self.sd:.2f}"


def savage_dickey(model: Any, trace: xr.DataTree, nested: Mapping[str, float]) -> BayesFactor:
    """Compare `model` with itself held at `nested`, such as `{"e1": 0, "e2": 0}`.

    The factor is the prior's density there over the posterior's. With under 100 effective draws
    nearby, the result is a bound. The variables are scalars whose priors have no random parents.
    """
    for name in nested:
        variable = model.named_vars.get(name)
        if variable not in model.free_RVs or variable.ndim or name not in trace["posterior"]:
            raise InputError(f"{name!r} is not a free scalar of both the model and the trace")
        if not set(model.basic_RVs).isdisjoint(ancestors(variable.owner.inputs)):
            raise InputError(f"the prior of {name!r} depends on other variables")
        if variable.owner.op.name in ("flat", "half_flat") or variable.dtype[0] != "f":
            raise InputError(f"{name!r} needs a proper, continuous prior")
    if not 0 < len(nested) <= 3:
        raise InputError("Savage–Dickey takes one to three variables")

    def prior(points: Array) -> Array:
        terms = [pm.logp(model[name], points[:, axis]) for axis, name in enumerate(nested)]
        return np.exp(sum(term.eval(mode=INTERPRETED) for term in terms))

    centre, size = np.array(list(nested.values()), float), len(nested)
    at_centre = prior(centre[None])[0]
    if not 0 < at_centre < np.inf:
        raise InputError(f"the prior's density at {dict(nested)} is {at_centre}")
    draws = np.stack([trace["posterior"][n].transpose("chain", "draw") for n in nested], axis=2)
    factor = np.linalg.cholesky(np.atleast_2d(np.cov(draws.reshape(-1, size).T)))
    offsets = (draws - centre) @ np.linalg.inv(factor).T
    distance = np.linalg.norm(offsets.mean(axis=(0, 1)))
    effective = min(_effective(draws[..., axis], trace) for axis in range(size))
    enough = effective * np.mean((offsets**2).sum(axis=2) < _NEAR**2) >= MIN_NEAR
    # Far out in a tail, a wider ball that stays in the tail gives a tighter bound.
    radius = _NEAR if enough else max(_NEAR, (distance - 3) / 2)
    factor, offsets = factor * radius, offsets / radius
    near = (offsets**2).sum(axis=2) < 1

    # An even sample of the part of that ball which the prior allows, as the value may be a limit.
    ball = 2 * qmc.Sobol(size, rng=0).random_base2(14) - 1
    ball = ball[((ball**2).sum(axis=1) < 1) & (prior(centre + ball @ factor.T) > 0)]
    volume = len(ball) / 2**14 * 2**size * factor.diagonal().prod()

    if not enough:
        # In a tail the density is convex, so its mean over the ball exceeds its central value.
        most = gamma.isf(0.05, effective * near.mean() + 1) / effective / volume
        if distance**2 < size:
            most *= np.exp(_NEAR**2 / 2)  # Near a peak it is not, by this much for a normal one.
        return BayesFactor(float(np.log(at_centre / most)), None, True)

    # These weights give the central value of any quadratic density exactly.
    moments = _monomials(ball).T @ _monomials(ball) / len(ball)
    weights = near * (_monomials(offsets) @ np.linalg.inv(moments)[0]) / volume
    if weights.mean() < 3 * (error := weights.std() / np.sqrt(_effective(weights, trace))):
        return BayesFactor(
            float(np.log(at_centre / (max(weights.mean(), 0) + 2 * error))), None, True
        )
    return BayesFactor(
        float(np.log(at_centre / weights.mean())), float(error / weights.mean()), False
    )


def _monomials(points: Array) -> Array:
    factors = [np.ones(points.shape[:-1]), *np.moveaxis(points, -1, 0)]
    return np.stack([a * b for a, b in combinations_with_replacement(factors, 2)], axis=-1)


def _effective(values: Array, trace: xr.DataTree) -> float:
    if "effective_draws" in trace.attrs:
        return 1 / (1 / trace.attrs["effective_draws"] + 1 / values.size)
    return min(float(array_stats.ess(values, method="mean")), values.size)
