"""A source frame that follows the lens.

Most changes of a lens shift, scale or shear the source plane as a whole. Atoms on a fixed grid
would all have to move together for that, which holds the lens almost still. Carrying the grid
along with the best affine map takes that part of the change off them.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import ndimage

from pymc_lens.atoms.footprints import bilinear, response
from pymc_lens.errors import InputError
from pymc_lens.imaging.correlation import whitening
from pymc_lens.imaging.data import Imaging
from pymc_lens.light.base import Light
from pymc_lens.light.pixelated import Pixelated
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value, namespace
from pymc_lens.numerics.grid import Grid

_PLAIN = 0.05
_ANCHORS = 24  # Along a side of the image; a change of deflection is smooth on this scale.


class _AtStart(Mass):
    """A lens at the initial point of the model in context."""

    def __init__(self, lens: Mass) -> None:
        model, x, y = pm.modelcontext(None), pt.dvector(), pt.dvector()
        traced = model.replace_rvs_by_values(lens.trace(x, y))
        options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}
        self._trace = pm.compile([x, y, *model.value_vars], traced, **options)
        self._point = list(map(model.initial_point().get, (v.name for v in model.value_vars)))

    def trace(self, x: Array, y: Array) -> tuple[Array, Array]:
        return tuple(self._trace(x, y, *self._point))


@dataclass(frozen=True, eq=False)
class SourceFrame:
    """An affine map of the source plane, linear in where the lens sends some fixed rays.

    It is part of the model: fit it once, and share it among chains and among models compared.
    """

    anchors: Array  #: x and y of the rays, in the image plane
    traced: Array  #: where the reference lens sends them: all x, then all y
    gain: Array  #: from their displacement to the six numbers of the map

    @classmethod
    def fit(cls, data: Imaging, lens: Mass, source: Light, variance: Array) -> "SourceFrame":
        """Find the map that best undoes the image's change, around a rough lens and source."""
        renderer = data.renderer
        rays, step = renderer.rays, 0.1 * data.grid.pixel_scale
        x, y = lens.trace(rays.x, rays.y)
        slopes = [
            (source.brightness(x + dx, y + dy) - source.brightness(x - dx, y - dy)) / (2 * step)
            for dx, dy in ((step, 0.0), (0.0, step))
        ]
        weight = np.where(data.mask, 0.0, 1 / np.sqrt(np.where(data.mask, 1.0, variance)))
        white = whitening(data.correlation, data.mask) * weight.ravel()
        seen = response(white, renderer.kernel, renderer.margins, data.grid.shape)
        share = 1 / rays.counts.ravel()[rays.pixel] ** 2

        def in_pixels(values: Array) -> Array:
            return np.bincount(rays.pixel, share * values, rays.counts.size)

        terms = np.column_stack([x, y, np.ones_like(x)])
        design = np.column_stack([seen @ in_pixels(s * term) for s in slopes for term in terms.T])
        normal = design.T @ design
        back = (seen.T @ design)[rays.pixel] * share[:, None]
        targets = [back * slope[:, None] for slope in slopes]
        # A smooth source does not show a rotation, but its atoms will. So a part of the weight
        # goes to the plain displacement of the rays, wherever the source has any slope.
        clarity = np.sqrt((seen * seen).sum(axis=0))[rays.pixel]
        plain = np.hypot(*slopes) * clarity * share
        plain *= _PLAIN * (normal[2, 2] + normal[5, 5]) / plain.sum()
        for axis, own in enumerate((slice(0, 3), slice(3, 6))):
            normal[own, own] += terms.T @ (plain[:, None] * terms)
            targets[axis][:, own] += plain[:, None] * terms

        low, high = (np.array([f(rays.x), f(rays.y)]) for f in (np.min, np.max))
        spacing = (high - low) / (_ANCHORS - 1)
        places = ((rays.x - low[0]) / spacing[0], (rays.y - low[1]) / spacing[1])
        blend = bilinear(*places, (_ANCHORS, _ANCHORS))
        gain = np.linalg.solve(normal, np.vstack([blend.T @ target for target in targets]).T)
        anchors = low[:, None] + spacing[:, None] * np.indices((_ANCHORS,) * 2)[::-1].reshape(2, -1)
        return cls(anchors, np.concatenate(lens.trace(*anchors)), gain)

    @classmethod
    def guess(cls, data: Imaging, lens: Mass, grid: Grid) -> "SourceFrame":
        """Fit it to the image traced onto a source grid, by the lens where the model starts it."""
        start = _AtStart(lens)
        traced = start.trace(*(axis[~data.mask] for axis in data.grid.coordinates()))
        hits, light = bilinear(*grid.to_pixel(*traced), grid.shape), data.image[~data.mask]
        width = data.grid.pixel_scale / grid.pixel_scale
        total, weight = (
            ndimage.gaussian_filter((values @ hits).reshape(grid.shape), width)
            for values in (np.maximum(light - np.median(light), 0), np.ones(light.size))
        )
        # Light that is not lensed, such as the galaxy's core, spreads thinly and far out.
        rough = Pixelated(total / (weight + weight.mean() + 1e-300) * weight, grid)
        if not rough.image.any():
            raise InputError(f"{data.name}: the lens sends none of its light to the source grid")
        return cls.fit(data, start, rough, np.ones(data.grid.shape))

    def matrix(self, lens: Mass) -> Value:
        """The 3×3 matrix that takes (x, y, 1) in this lens's source plane into the frame."""
        fixed: list[Value] = [*self.anchors, self.traced, self.gain]
        x, y, traced, gain = map(pytensor.shared, fixed) if lens.symbolic else fixed
        moved = lens.trace(x, y)
        xp = namespace(*moved)
        change = gain @ (xp.concatenate(moved) - traced)
        a, b, tx, c, d, ty = (
            1 + change[0],
            change[1],
            change[2],
            change[3],
            1 + change[4],
            change[5],
        )
        det = a * d - b * c
        inverse = [d, -b, b * ty - d * tx, -c, a, c * tx - a * ty, 0 * det, 0 * det, det]
        return xp.stack(inverse).reshape((3, 3)) / det
