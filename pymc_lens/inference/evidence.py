"""The evidence of a model from its posterior draws, by bridge sampling.

Half of the draws fit a normal proposal, and the other half are bridged to it. The posterior is
first reflected through the proposal's mean, which cancels its skewness (Meng and Schilling's
third warp).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import multivariate_normal

from pymc_lens.errors import InputError
from pymc_lens.inference.density import Density
from pymc_lens.inference.labels import Labelling, find_groups
from pymc_lens.inference.terms import check_priors, describe_data, has_evidence
from pymc_lens.numerics.arrays import Array
from pymc_lens.progress import progress_bar

_MAX_R_HAT = 1.1
_MAX_SD = 0.4  # The error formula never exceeds about 1, however little the two densities overlap.


class Evidence(NamedTuple):
    """A natural logarithm and its standard error."""

    mean: float
    sd: float


class NoEvidence(InputError):
    """These draws cannot give an evidence with an error to trust. More draws may."""


def fewest_draws(parameters: int) -> int:
    """How many draws, over all chains, an estimate needs."""
    return 10 * parameters + 100


def log_evidence(
    model: Any,
    trace: xr.DataTree,
    *,
    proposals: int = 8000,
    seed: int | None = None,
    progress: bool = True,
) -> Evidence:
    """Estimate ln Z from draws of `model`, and record it in the trace's attributes.

    Components that can swap labels are found and allowed for. Any other mode that the chains
    never visited is left out. Every potential counts as likelihood.
    """
    check_priors(model)
    if not has_evidence(model):
        raise InputError("the spread posterior has no evidence: use the image-plane likelihood")
    if "effective_draws" in trace.attrs:
        raise InputError("these draws are resampled; nested sampling gives the evidence itself")
    rng, density = np.random.default_rng(seed), Density(model, trace)
    chains, length, size = density.draws.shape
    if length < 8 or chains * length < fewest_draws(size):
        raise NoEvidence(
            f"{size} parameters need at least {fewest_draws(size)} draws for an evidence"
        )
    draws = density.draws.reshape(-1, size)
    early = np.tile(np.arange(length) < length // 2, chains)
    probes = draws[rng.choice(len(draws), 3, replace=False)]
    if not np.all(draws[early].std(axis=0) > 0):
        raise NoEvidence("a parameter never moved, so the draws give no evidence")
    groups = find_groups(density, probes, density.indices, model.named_vars_to_dims)
    labellings = [Labelling(group, draws[early]) for group in groups]
    for labelling in labellings:
        labelling.relabel(draws)
    _check_mixing(draws.reshape(chains, length, size), density.indices)

    def target(points: Array, advance: Callable) -> Array:
        inside = np.ones(len(points), bool)
        for labelling in labellings:
            inside &= labelling.relabel(points.copy())
        values = np.full(len(points), -np.inf)
        for start in range(0, len(points), 500):
            for index in start + np.flatnonzero(inside[start : start + 500]):
                values[index] = density(points[index])
            advance(len(points[start : start + 500]))
        return values

    # In units of each coordinate's own spread, since these can differ by many powers of ten.
    mean, spread = draws[early].mean(axis=0), draws[early].std(axis=0)
    correlation = np.atleast_2d(np.corrcoef(draws[early].T))
    try:
        proposal = multivariate_normal(cov=correlation, mean=np.zeros(size))
    except np.linalg.LinAlgError:
        raise NoEvidence("the chains moved too little to give an evidence") from None
    late = (draws[~early] - mean) / spread
    fresh = proposal.rvs(proposals, random_state=rng).reshape(proposals, size)
    ratios = []
    with progress_bar("Evidence", 2 * (len(late) + proposals), progress) as advance:
        for points in (late, fresh):
            sides = [target(mean + sign * spread * points, advance) for sign in (1, -1)]
            ratios.append(np.logaddexp(*sides) - np.log(2) - proposal.logpdf(points))
    if not np.isfinite(ratios[0]).all():
        raise InputError("some draws are impossible in this model: is it the trace's model?")
    found = bridge(ratios[0].reshape(chains, -1), ratios[1])
    shift = np.log(spread).sum() + sum(labelling.log_copies for labelling in labellings)
    evidence = Evidence(float(found.mean + shift), found.sd)
    own = {"log_evidence": evidence.mean, "log_evidence_sd": evidence.sd}
    trace.attrs = describe_data(model) | dict(trace.attrs) | own
    return evidence


def bridge(posterior: Array, proposed: Array) -> Evidence:
    """Meng and Wong's optimal bridge, with Frühwirth-Schnatter's error.

    The arguments are ln(target / proposal) at the target's draws, shaped (chain, draw), and at
    independent draws of the proposal.
    """
    offset = np.log(_effective(posterior) / proposed.size)

    def terms(log_z: float) -> tuple[Array, Array]:
        return expit(log_z - posterior - offset), expit(proposed - log_z + offset)

    def imbalance(log_z: float) -> float:
        ours, theirs = terms(log_z)
        return np.exp(offset) * ours.mean() - theirs.mean()

    finite = np.concatenate([posterior.ravel(), proposed[np.isfinite(proposed)]])
    sd = log_z = np.nan
    if finite.size > posterior.size:
        log_z = brentq(imbalance, finite.min() - 50, finite.max() + 50)
        ours, theirs = terms(log_z)
        with np.errstate(divide="ignore", invalid="ignore"):
            variances = ours.var() / ours.mean() ** 2, theirs.var() / theirs.mean() ** 2
        sd = np.sqrt(variances[0] / _effective(ours) + variances[1] / theirs.size)
    if not sd < _MAX_SD:
        raise NoEvidence("the posterior is too far from normal for this many draws; sample more")
    return Evidence(float(log_z), float(sd))


def _effective(values: Array) -> float:
    return min(float(array_stats.ess(values, method="mean")), values.size)


def _check_mixing(draws: Array, indices: dict[str, Array]) -> None:
    """Chains in different modes do not say how much each mode weighs."""
    if len(draws) == 1:
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    r_hats = array_stats.rhat(np.moveaxis(draws, 2, 0))
    if not r_hats.max() < _MAX_R_HAT:
        name = next(name for name, index in indices.items() if r_hats.argmax() in index)
        raise NoEvidence(f"the chains disagree on {name!r} (R-hat {r_hats.max():.2f}); sample more")
