"""A scan over isothermal lenses for those that map an image's arcs on to each other.

A real source shows the same brightness in its direct and its mirrored images. So each lens is
scored by tracing the pixels into cells of the source plane, and asking how much more of the
image one brightness for each cell explains than the better of the two parities would alone.
An unlensed copy of the image scores nothing, and a neighbour with no counter-image scores less.
"""

from collections.abc import Callable

import numpy as np

from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.grid import Grid
from pymc_lens.numerics.jit import jit

#: What a row of the scan's table holds.
COLUMNS = ("einstein_radius", "e1", "e2", "gamma1", "gamma2")
_CELLS = 24  #: along a side of the source plane, which spans ±1.1 Einstein radii
_RADIUS_STEP = 1.035


@jit
def _agreement(pixels: Array, unit: Array, lenses: Array) -> Array:
    """Scores for rows (b, gamma1, gamma2), given one shape's deflection and Hessian at b = 1."""
    scores = np.zeros(len(lenses))
    sums = np.empty((_CELLS + 1, _CELLS + 1, 2, 2))
    for k in range(len(lenses)):
        b, g1, g2 = lenses[k]
        sums[:] = 0.0
        per_arcsec = _CELLS / (2.2 * b)
        for i in range(len(pixels)):
            x, y, weight, signal = pixels[i]
            u = (x - b * unit[i, 0] - g1 * x - g2 * y) * per_arcsec + _CELLS / 2
            v = (y - b * unit[i, 1] - g2 * x + g1 * y) * per_arcsec + _CELLS / 2
            if not (0 <= u < _CELLS and 0 <= v < _CELLS):
                continue
            xx, xy, yy = b * unit[i, 2] + g1, b * unit[i, 3] + g2, b * unit[i, 4] - g1
            parity = int((1 - xx) * (1 - yy) < xy * xy)
            column, row = int(u), int(v)
            for up in range(2):
                for right in range(2):
                    share = abs(1 - up - (v - row)) * abs(1 - right - (u - column))
                    sums[row + up, column + right, parity, 0] += share * weight
                    sums[row + up, column + right, parity, 1] += share * signal
        for cell in sums.reshape(-1, 4):
            w_direct, direct, w_mirrored, mirrored = cell
            if w_direct > 0 and w_mirrored > 0:
                both = max(direct + mirrored, 0.0) ** 2 / (w_direct + w_mirrored)
                alone = max(max(direct, 0.0) ** 2 / w_direct, max(mirrored, 0.0) ** 2 / w_mirrored)
                # The PSF dims a small counter-image, so a mismatch counts for half.
                scores[k] += (both - alone) * (1.0 if both > alone else 0.5)
    return scores


class Scan:
    """Scores lenses centred on the origin, on an image that has had their light taken off."""

    def __init__(self, grid: Grid, arcs: Array, weight: Array) -> None:
        """`weight` is the inverse variance, and zero where pixels are left out."""
        self.grid, self.arcs, self.weight = grid, arcs, weight
        self._tables: dict[int, tuple[Array, Array]] = {}

    def best(self, smallest: float, largest: float, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` distinct lenses, the best first: rows of `COLUMNS` and the score."""
        radii = np.exp(np.arange(np.log(smallest), np.log(largest) + 1e-9, np.log(_RADIUS_STEP)))
        # Ellipticity and shear are nearly degenerate, so the first pass needs no shear.
        steps = np.arange(-5, 6) * 0.085
        shapes = [(e1, e2) for e1 in steps for e2 in steps if np.hypot(e1, e2) < 0.45]
        shearless = np.column_stack([radii, 0 * radii, 0 * radii])
        table = np.vstack([self._score(0.75 * np.array(e), shearless - _along(e)) for e in shapes])
        climbed = [self._climb(row, rng) for row in _distinct(table, 2 * count)]
        return _distinct(np.array(climbed), count)

    def _climb(self, row: Array, rng: np.random.Generator) -> Array:
        for reach in np.geomspace(1, 0.3, 8):
            shape = 0.06 * reach * rng.standard_normal(2)
            shape *= np.hypot(*(row[1:3] + shape)) < 0.5
            lenses = row[[0, 3, 4]] + [0, *(0.6 * shape)]  # along the degeneracy
            lenses = lenses + reach * rng.standard_normal((12, 3)) * [0.02 * row[0], 0.02, 0.02]
            table = np.vstack([row, self._score(row[1:3] + shape, lenses)])
            row = table[table[:, -1].argmax()]
        return row

    def _score(self, shape: Array, lenses: Array) -> Array:
        lens, scores = SIE(1.0, e1=shape[0], e2=shape[1]), np.empty(len(lenses))
        # Pixels are binned until a ring has a radius of 9 to 18 of them.
        levels = np.log2(np.maximum(lenses[:, 0] / self.grid.pixel_scale / 9, 1)).astype(int)
        for level in np.unique(levels):
            pixels, distance = self._table(level)
            pixels = pixels[: np.searchsorted(distance, 2.1 * lenses[levels == level, 0].max())]
            x, y = pixels[:, 0], pixels[:, 1]
            unit = np.column_stack([*lens.deflection(x, y), *lens.hessian(x, y)])
            scores[levels == level] = _agreement(pixels, unit, lenses[levels == level])
        table = np.column_stack([lenses[:, 0], np.tile(shape, (len(lenses), 1)), lenses[:, 1:]])
        return np.column_stack([table, scores * _plausibility(table)])

    def _table(self, level: int) -> tuple[Array, Array]:
        """Rows of x, y, weight and weighted signal, from the origin outward, and their radii."""
        if level not in self._tables:
            total = _binning(2**level)
            weight = total(self.weight)
            good = weight > 0
            x, y = (total(self.weight * z)[good] / weight[good] for z in self.grid.coordinates())
            table = np.column_stack([x, y, weight[good], total(self.weight * self.arcs)[good]])
            order = np.argsort(np.hypot(x, y))
            self._tables[level] = table[order], np.hypot(x, y)[order]
        return self._tables[level]


def _along(shape: tuple[float, float]) -> Array:
    """The shear that stands in for a quarter of an ellipticity."""
    return np.array([0.0, 0.15 * shape[0], 0.15 * shape[1]])


def _plausibility(table: Array) -> Array:
    """A slight preference for round lenses with little shear, which settles ties."""
    return np.exp(-0.02 * ((table[:, 1:] / [0.2, 0.2, 0.06, 0.06]) ** 2).sum(axis=1))


def _binning(side: int) -> Callable[[Array], Array]:
    def total(image: Array) -> Array:
        for axis in (0, 1):
            image = np.add.reduceat(image, np.arange(0, image.shape[axis], side), axis)
        return image

    return total


def _distinct(table: Array, count: int) -> Array:
    """The best rows that differ from every better one, in radius or in their quadrupole."""
    kept: list[Array] = []
    while len(table) and len(kept) < count:
        kept.append(best := table[table[:, -1].argmax()])
        change = table - best
        quadrupole = np.hypot(*(0.6 * change[:, 1:3] - change[:, 3:5]).T)
        table = table[np.hypot(np.log(table[:, 0] / best[0]) / 0.12, quadrupole / 0.12) > 1]
    return np.array(kept)
