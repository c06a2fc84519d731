"""The log-likelihood of each pixel given all the others, as cross-validation needs it."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats

from pymc_lens.errors import InputError
from pymc_lens.imaging.gaussian import whitening_matrix
from pymc_lens.imaging.noise import ImageNoiseRV, NoiseTerms
from pymc_lens.numerics.thinning import thinned
from pymc_lens.progress import progress_bar


def with_log_likelihood(
    model: Any, trace: xr.DataTree, draws: int = 200, progress: bool = True
) -> xr.DataTree:
    """A thinned copy of the trace, with the `log_likelihood` group for `az.loo` and `az.compare`.

    It keeps up to `draws` a chain. Masked pixels are left out, and the temperature is ignored.
    """
    images = [rv for rv in model.observed_RVs if isinstance(rv.owner.op, ImageNoiseRV)]
    if not images:
        raise InputError("the model has no ImageNoise variable")
    posterior = thinned(trace, draws)
    arrays = [posterior[rv.name].to_numpy() for rv in model.free_RVs]
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    found, observed = {}, {}
    for rv in images:
        terms = NoiseTerms.of(rv)
        options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}
        moments = pm.compile(model.free_RVs, [terms.flux, terms.variance], **options)
        used = np.flatnonzero(terms.gain.get_value())
        white = whitening_matrix(*(term.get_value() for term in terms[3:])).tocsr()[used][:, used]
        precision = white.T @ white
        diagonal, data = precision.diagonal(), model.rvs_to_values[rv].get_value().ravel()[used]
        values = np.empty((*shape, used.size))
        with progress_bar(
            f"Scoring the pixels of {rv.name}", shape[0] * shape[1], progress
        ) as advance:
            for index in np.ndindex(shape):
                flux, variance = (m.ravel()[used] for m in moments(*(a[index] for a in arrays)))
                surprise = precision @ ((data - flux) / np.sqrt(variance)) / np.sqrt(diagonal)
                values[index] = stats.norm.logpdf(surprise) + 0.5 * np.log(diagonal / variance)
                advance()
        pixels = {f"{rv.name}_pixel": used}
        coords = {name: posterior[name].to_numpy() for name in ("chain", "draw")} | pixels
        found[rv.name] = xr.DataArray(values, list(coords.items()))
        observed[rv.name] = xr.DataArray(data, list(pixels.items()))
    groups = {"log_likelihood": xr.Dataset(found), "observed_data": xr.Dataset(observed)}
    return xr.DataTree.from_dict({"posterior": posterior} | groups)
