"""Lenses that reproduce image positions, by least squares and with no compilation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.piep import PIEP
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.quasar.ops import has_extra_image
from pymc_lens.quasar.optics import optics
from pymc_lens.quasar.positions import Positions
from pymc_lens.quasar.source_fit import fit_source


class Solution(NamedTuple):
    parameters: dict[str, float]
    source: tuple[float, float]
    chi2: float  #: of the positions alone
    cost: float  #: χ² with the priors' terms
    extra_image: bool  #: whether it predicts a bright image that was not seen


def sheared_lens(mass: str, values: Mapping[str, Value]) -> Mass:
    """A galaxy of the kind "sie", "piep" or "epl" in an external shear, from named parameters."""
    shape = {
        "e1": values["e1"],
        "e2": values["e2"],
        "x": values["centre_x"],
        "y": values["centre_y"],
    }
    if mass == "epl":
        galaxy: Mass = EPL(values["einstein_radius"], values["slope"], **shape)
    else:
        galaxy = {"sie": SIE, "piep": PIEP}[mass](values["einstein_radius"], **shape)
    return galaxy + Shear(values["gamma1"], values["gamma2"])


def normal_priors(
    positions: Positions, mass: str, centre_sigma: float
) -> dict[str, tuple[float, float]]:
    """The mean and width of each parameter's prior; for the Einstein radius, of its logarithm."""
    if mass not in ("sie", "piep", "epl"):
        raise InputError(f"the mass model is 'sie', 'piep' or 'epl', not {mass!r}")
    if not 0 < centre_sigma < np.inf:
        raise InputError(
            f"centre_sigma must be a positive number of arcseconds, not {centre_sigma}"
        )
    # A potential is rounder than its mass.
    ellipticity = 0.1 if mass == "piep" else 0.15
    return (
        {"einstein_radius": (np.log(positions.separation / 2), 0.3)}
        | ({"slope": (2.0, 0.2)} if mass == "epl" else {})
        | dict.fromkeys(["e1", "e2"], (0.0, ellipticity))
        | dict.fromkeys(["gamma1", "gamma2"], (0.0, 0.1))
        | dict.fromkeys(["centre_x", "centre_y"], (0.0, centre_sigma))
    )


def lens_solutions(
    positions: Positions, mass: str = "sie", centre_sigma: float = 0.05
) -> list[Solution]:
    """The distinct least-squares lenses, best first, and those with an extra image last.

    Two images leave most parameters to their priors.
    """
    priors = normal_priors(positions, mass, centre_sigma)
    means, widths = np.transpose(list(priors.values()))

    def parameters(standard: Array) -> dict[str, float]:
        values = dict(zip(priors, (means + widths * standard).tolist(), strict=True))
        return values | {"einstein_radius": float(np.exp(values["einstein_radius"]))}

    def residuals(standard: Array, source_plane: bool) -> Array:
        lens = sheared_lens(mass, parameters(standard))
        if source_plane:
            traced = np.array(lens.trace(positions.x, positions.y))
            misses = ((traced - traced.mean(axis=1, keepdims=True)) / positions.sigma).ravel()
        else:
            misses = fit_source(lens, positions).residuals
        return np.concatenate([np.nan_to_num(misses, nan=1e6), standard])

    rough: list[Array] = []
    for turn in (0, 1, 1j, -1, -1j):
        start = np.array([{"e1": turn.real, "e2": turn.imag}.get(name, 0.0) for name in priors])
        # The source plane comes first, since critical curves put no barriers in it.
        found = least_squares(residuals, start, args=(True,), method="lm", max_nfev=300).x
        if all(np.abs(found - other).max() > 0.1 for other in rough):
            rough.append(found)

    solutions = []
    for start in rough:
        best = least_squares(residuals, start, args=(False,), method="lm", max_nfev=300)
        lens = optics(sheared_lens(mass, values := parameters(best.x)))
        fit = fit_source(lens, positions)
        source, extra = (float(fit.x), float(fit.y)), has_extra_image(lens, positions)
        solutions.append(Solution(values, source, float(fit.chi2), float(2 * best.cost), extra))
    return sorted(solutions, key=lambda solution: (solution.extra_image, solution.cost))
