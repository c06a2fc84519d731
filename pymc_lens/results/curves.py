"""Critical curves, caustics and the Einstein radius of a lens whose parameters are numbers."""

from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from scipy.optimize import brentq

from pymc_lens.mass.base import Mass
from pymc_lens.numerics.grid import Array
from pymc_lens.quasar.optics import Optics, optics

_RADII = np.geomspace(1e-3, 1e3, 121)
_TURN = np.exp(2j * np.pi * (np.arange(256) + 0.5) / 256)
_FEWEST_POINTS = 12  # A shorter loop is unresolved, or the numerical trace of a singular centre.


class Curve(NamedTuple):
    """Rows of (x, y) in arcseconds: a critical curve, and its caustic in the source plane."""

    critical: Array
    caustic: Array
    tangential: bool  #: or else radial


def critical_curves(lens: Mass, samples: int = 400) -> list[Curve]:
    """Where the magnification diverges: tangential curves, the longest first, then radial ones.

    Each kind is traced on a grid that just holds it, with `samples` points a side.
    """
    rays = optics(lens)
    centres = rays.centres @ [1, 1j] if len(rays.centres) else np.zeros(1, complex)
    curves = []
    for tangential in (True, False):
        corners = [
            c + r * np.array([-1 - 1j, 1 + 1j]) for c, r in _extents(rays, centres, tangential)
        ]
        if not corners:
            continue
        box = np.concatenate(corners)
        x, y = (np.linspace(side.min(), side.max(), samples) for side in (box.real, box.imag))
        field = _eigenvalue(rays, x + 1j * y[:, None], tangential)
        lines = [np.asarray(line) for line in contour_generator(x, y, field).lines(0.0)]
        for points in sorted(lines, key=len, reverse=True):
            if len(points) >= _FEWEST_POINTS:
                caustic = np.column_stack(rays.trace(*points.T.copy()))
                curves.append(Curve(points, caustic, tangential))
    return curves


def effective_einstein_radius(lens: Mass) -> float:
    """The largest circle about the first profile's centre with a mean convergence of 1, or NaN.

    It counts every part of the lens, satellites too. The mass inside is that of `einstein_mass`.
    """
    rays = optics(lens)
    centre = complex(*rays.centres[0]) if len(rays.centres) else 0j

    def deficit(radius: float) -> float:
        # By Gauss's theorem, the mean outward deflection is the radius times the mean convergence.
        ring = centre + radius * _TURN
        x, y = rays.trace(ring.real.copy(), ring.imag.copy())
        return float(np.mean(x * _TURN.real + y * _TURN.imag) / radius)

    inside = np.flatnonzero([deficit(radius) < 0 for radius in _RADII])
    if not inside.size or inside[-1] == len(_RADII) - 1:
        return np.nan
    return brentq(deficit, _RADII[inside[-1]], _RADII[inside[-1] + 1])


def _extents(rays: Optics, centres: Array, tangential: bool) -> list[tuple[complex, float]]:
    """Around each centre, a radius beyond the connected region where the eigenvalue is negative."""
    extents = []
    for centre in np.unique(centres):
        negative = (_eigenvalue(rays, centre + np.outer(_RADII, _TURN), tangential) < 0).any(axis=1)
        if negative.any():
            first = negative.argmax()
            beyond = first + np.append(negative[first:-1], False).argmin()
            extents.append((centre, 1.1 * _RADII[beyond]))
    return extents


def _eigenvalue(rays: Optics, points: Array, tangential: bool) -> Array:
    """Of the lens mapping: 1 - κ - γ along the tangential direction, and 1 - κ + γ across it."""
    xx, xy, yy = rays.hessian(points.real.flatten(), points.imag.flatten())
    shear = np.hypot((xx - yy) / 2, xy)
    return np.reshape(1 - (xx + yy) / 2 + (-shear if tangential else shear), points.shape)
