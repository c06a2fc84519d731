"""Physical quantities of a lens. Each takes numbers or arrays of draws."""

import numpy as np
from astropy import constants
from numpy.typing import ArrayLike, NDArray

from pymc_lens.cosmology import ARCSEC, Distances

#: The Sun's absolute magnitude in the V band.
SUN_V = 4.83


def einstein_mass(einstein_radius: ArrayLike, distances: Distances) -> NDArray:
    """Solar masses projected within the Einstein radius, which is in arcseconds."""
    return np.pi * np.square(einstein_radius) * distances.critical_density


def velocity_dispersion(einstein_radius: ArrayLike, distances: Distances) -> NDArray:
    """That of the isothermal sphere with this Einstein radius, in km/s."""
    deflection = np.multiply(einstein_radius, ARCSEC * distances.source / distances.between)
    return constants.c.to_value("km/s") * np.sqrt(deflection / (4 * np.pi))


def mass_to_light(
    einstein_radius: ArrayLike, magnitude: ArrayLike, distances: Distances, sun: float = SUN_V
) -> NDArray:
    """In solar units, from the galaxy's apparent magnitude within the Einstein radius.

    `sun` is the Sun's absolute magnitude in the same band and system. There is no K-correction.
    """
    absolute = np.subtract(magnitude, 5 * np.log10(distances.lens_luminosity) + 25)
    return einstein_mass(einstein_radius, distances) / 10 ** (0.4 * (sun - absolute))


def physical_draws[T: ArrayLike](
    einstein_radius: T, distances: Distances, magnitude: T | None = None, sun: float = SUN_V
) -> dict[str, NDArray]:
    """All of the above under the names of `summary.json`; DataArrays keep their dimensions."""
    draws = {
        "einstein_radius_kpc": np.multiply(einstein_radius, distances.kpc_per_arcsec_lens),
        "einstein_mass": einstein_mass(einstein_radius, distances),
        "velocity_dispersion": velocity_dispersion(einstein_radius, distances),
    }
    if magnitude is not None:
        draws["mass_to_light"] = mass_to_light(einstein_radius, magnitude, distances, sun)
    return draws


def scales(distances: Distances) -> dict[str, float | str]:
    """The numbers that depend on the redshifts alone, for `summary.json`."""
    return {
        "cosmology": distances.cosmology.name or repr(distances.cosmology),
        "z_lens": distances.z_lens,
        "z_source": distances.z_source,
        "kpc_per_arcsec_lens": distances.kpc_per_arcsec_lens,
        "kpc_per_arcsec_source": distances.kpc_per_arcsec_source,
        "time_delay_distance_mpc": distances.time_delay,
    }
