"""Likelihoods for what is measured between pairs of images: flux ratios and time delays."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_lens.errors import InputError
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.quasar.images import Pair, Quasar


def flux_ratio_likelihood(
    name: str,
    quasar: Quasar,
    ratios: Mapping[Pair, float],
    *,
    sigma: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
) -> Value:
    """Observe ratios such as `{"BA": 0.6}`, the flux of B over that of A.

    The errors must allow for microlensing and dust, which are not modelled.
    """
    return _observe(name, quasar.flux_ratios(ratios), ratios, sigma, covariance)


def delay_likelihood(
    name: str,
    quasar: Quasar,
    delays: Mapping[Pair, float],
    *,
    distance: Value,
    kappa_ext: Value = 0.0,
    sigma: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
) -> Value:
    """Observe delays in days such as `{"DB": 91.4}`, for a time-delay distance in Mpc."""
    return _observe(name, quasar.delays(delays, distance, kappa_ext), delays, sigma, covariance)


def measured(
    values: Mapping[Pair, float], sigma: ArrayLike | None, covariance: ArrayLike | None
) -> tuple[Array, Array]:
    """The values in their order, and the Cholesky factor of their covariance."""
    observed = np.array(list(values.values()), float)
    count = len(observed)
    if not np.isfinite(observed).all():
        raise InputError("a measurement is not finite")
    if (sigma is None) == (covariance is None):
        raise InputError("give the errors as sigma or as covariance, and not as both")
    if sigma is not None:
        errors = np.array(sigma, float).ravel()
        if errors.size not in (1, count) or not np.all((errors > 0) & np.isfinite(errors)):
            raise InputError(f"sigma must be one positive number, or {count} of them")
        return observed, np.diag(np.full(count, errors))
    matrix = np.array(covariance, float)
    if matrix.shape != (count, count) or not np.allclose(matrix, matrix.T):
        raise InputError(f"the covariance must be a symmetric {count}×{count} matrix")
    try:
        return observed, np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError("the covariance is not positive definite; drop redundant pairs") from None


def _observe(
    name: str,
    predicted: Value,
    values: Mapping[Pair, float],
    sigma: ArrayLike | None,
    covariance: ArrayLike | None,
) -> Value:
    observed, factor = measured(values, sigma, covariance)
    dims = f"{name}_pair"
    pm.modelcontext(None).add_coord(dims, ["-".join(pair) for pair in values])
    if covariance is None:
        return pm.Normal(name, predicted, factor.diagonal(), observed=observed, dims=dims)
    return pm.MvNormal(name, predicted, chol=factor, observed=observed, dims=dims)
