"""Time delays and the Hubble constant from the draws of a finished fit."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from scipy.special import softmax

from pymc_lens.cosmology import Distances
from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value, is_symbolic
from pymc_lens.quasar.images import Pair, Quasar
from pymc_lens.quasar.measurements import measured
from pymc_lens.quasar.positions import Positions

_FEWEST = 20


def time_delay_distance(distances: Distances, H0: Value) -> Value:
    """Mpc, for another H0 in km/s/Mpc and the same density parameters."""
    return distances.time_delay * distances.cosmology.H0.to_value("km / (s Mpc)") / H0


def predict_delays(
    lenses: Iterable[Mass],
    positions: Positions,
    pairs: Iterable[Pair],
    distances: Distances,
    kappa_ext: ArrayLike = 0.0,
    seed: int | np.random.Generator | None = None,
) -> Array:
    """Days, with a row for each lens and a column for each pair. `kappa_ext` may be one a lens.

    Each lens gets a source drawn from what the positions and their errors allow.
    """
    rng, pairs, rows = np.random.default_rng(seed), list(pairs), []
    for lens in lenses:
        quasar = Quasar.best_fit(lens, positions, (rng.normal(), rng.normal()))
        rows.append(quasar.delays(pairs, distances.time_delay))
        if is_symbolic(rows[-1]):
            raise InputError("the lenses' parameters must be numbers, as those of draws are")
    if not rows:
        raise InputError("no lens was given")
    return np.array(rows) * (1 - np.reshape(kappa_ext, (-1, 1)))


def infer_hubble(
    lenses: Iterable[Mass],
    positions: Positions,
    delays: Mapping[Pair, float],
    distances: Distances,
    *,
    sigma: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    kappa_ext: ArrayLike = 0.0,
    prior: Sequence[float] = (10.0, 200.0),
    draws: int = 4000,
    seed: int | None = None,
) -> xr.DataTree:
    """Weigh a fit's lenses by measured delays, and draw `H0` and `time_delay_distance`.

    `kappa_ext` is a number, or any number of draws from its prior. H0 is uniform on `prior`, in
    km/s/Mpc; the rest of the cosmology is that of `distances`. The attribute `effective_draws`
    counts the lenses that carry the weight.
    """
    observed, factor = measured(delays, sigma, covariance)
    kappas, rng = np.ravel(kappa_ext).astype(float), np.random.default_rng(seed)
    if not (np.all(kappas < 1) and 0 < prior[0] < prior[1] < np.inf):
        raise InputError("kappa_ext must be under 1, and the prior two rising, positive values")
    predicted = predict_delays(lenses, positions, delays, distances, seed=rng)
    model = solve_triangular(factor, predicted.T, lower=True).T
    data = solve_triangular(factor, observed, lower=True)

    # The delays are linear in s = (1 − κ) D / D₀, so each lens gives a normal likelihood for s.
    precision = (model**2).sum(axis=1)
    best = model @ data / precision
    chi2 = ((data - best[:, None] * model) ** 2).sum(axis=1)
    lens = np.resize(np.arange(len(model)), len(model) * (1 + 50 * draws // len(model)))
    scale, kappa = rng.normal(best[lens], precision[lens] ** -0.5), rng.choice(kappas, len(lens))
    distance = distances.time_delay * scale / (1 - kappa)
    hubble = time_delay_distance(distances, 1.0) / distance
    allowed = (prior[0] < hubble) & (hubble < prior[1])
    if not allowed.any():
        raise InputError("no H0 in the prior gives these delays; check their signs and labels")
    # The last term is |dH0/ds|, which makes the prior uniform in H0.
    log_weights = -(chi2 + np.log(precision))[lens] / 2 + np.log(np.abs(hubble / scale))
    weights = softmax(np.where(allowed, log_weights, -np.inf))
    effective = 1 / (np.bincount(lens, weights) ** 2).sum()
    if effective < min(_FEWEST, len(model) / 2):
        raise InputError(
            f"only {effective:.0f} of {len(model)} lenses agree with the delays' ratios (least χ² "
            f"{chi2.min():.0f}); check the labels, or put delay_likelihood in the model"
        )
    chosen = rng.choice(len(lens), draws, p=weights)
    found = {"H0": hubble, "time_delay_distance": distance, "kappa_ext": kappa, "lens_draw": lens}
    posterior = xr.Dataset(
        {name: (("chain", "draw"), values[None, chosen]) for name, values in found.items()},
        {"chain": [0], "draw": np.arange(draws)},
    )
    attrs = {"effective_draws": float(effective), "least_chi2": float(chi2.min())}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), "posterior": posterior})
