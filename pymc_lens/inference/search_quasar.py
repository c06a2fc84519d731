"""Which of an image's point sources are one quasar, and the lenses that could make them so."""

from itertools import combinations

import numpy as np

from pymc_lens.inference.least_squares import minimise
from pymc_lens.mass.base import Mass
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.arrays import Array

_WIDTHS = np.array([0.3, 0.15, 0.15, 0.06, 0.06])  #: of log radius, e1, e2, gamma1 and gamma2
_TOLERANCE = 0.015  #: of the radius: what a galaxy that is not quite isothermal may miss by


def spread(lens: Mass, x: Array, y: Array) -> Array:
    """How far each image, traced to the source plane, falls from their mean."""
    traced = np.array(lens.trace(x, y))
    return (traced - traced.mean(axis=1, keepdims=True)).ravel()


class _Focus:
    """An isothermal lens at the origin that brings images to one point."""

    def __init__(self, x: Array, y: Array, centre: Array) -> None:
        self.x, self.y, self.centre, self.radius = x, y, centre, np.hypot(x, y).mean()

    def row(self, z: Array) -> Array:
        values = (z + self.centre) * _WIDTHS
        return np.r_[self.radius * np.exp(values[0]), values[1:]]

    def lens(self, z: Array) -> Mass:
        radius, e1, e2, *shear = self.row(z)
        return SIE(radius, e1=e1, e2=e2) + Shear(*shear)

    def settle(self, z: Array) -> tuple[Array, Array]:
        if np.hypot(*self.row(z)[1:3]) > 0.9:
            return z, np.array([np.inf])
        return z, spread(self.lens(z), self.x, self.y) / (_TOLERANCE * self.radius)

    def jacobian(self, z: Array) -> tuple[Array, Array]:
        here = self.settle(z)[1]
        rows = [(here - self.settle(z + step)[1]) / 1e-5 for step in 1e-5 * np.eye(5)]
        return np.array(rows), np.zeros(5, bool)


def choose_images(points: Array) -> Array:
    """The two to four rows of (x, y, flux) that are likeliest to be one lensed quasar, if any."""
    best, best_score = points[:0], -np.inf
    points = points[np.argsort(-points[:, 2])][:7]
    worth = np.log(points[:, 2] / points[:, 2].max(initial=0) * 60)
    groups = [list(g) for size in (4, 3, 2) for g in combinations(range(len(points)), size)]
    for group in sorted(groups, key=lambda group: -worth[group].sum()):
        if worth[group].sum() < best_score:
            break
        x, y, flux = points[group].T
        focus = _Focus(x, y, np.zeros(5))
        z, cost = minimise(focus, np.zeros(5), steps=6, tolerance=0.3)
        magnification = focus.lens(z).magnification(x, y)
        if cost > 40 or (magnification > 0).all() or (magnification < 0).all():
            continue
        # Microlensing and dust change a flux by a factor of two or so.
        ratio = np.log(flux / np.minimum(np.abs(magnification), 30))
        score = worth[group].sum() - (cost + ((ratio - ratio.mean()) ** 2).sum() / 0.4) / 4
        if score > best_score:
            best, best_score = points[group], score
    return best


def lenses_through(x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows of (radius, e1, e2, gamma1, gamma2) that focus the images: the plainest, then others."""
    rows = []
    for k in range(count):
        focus = _Focus(x, y, np.r_[0, rng.normal(0, 0.8, 4)] * (k > 0))
        rows.append(focus.row(minimise(focus, np.zeros(5), steps=8)[0]))
    return np.array(rows)
