"""The grid, prior and frame of each band's atom source, chosen from the Sersic fit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pymc_lens.atoms.footprints import bilinear
from pymc_lens.atoms.frame import SourceFrame
from pymc_lens.atoms.lattice import Lattice, default_levels
from pymc_lens.atoms.prior import faintest_flux
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.variance import noise_variance
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.grid import Grid
from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.start import Start

_FINEST, _COARSEST, _MOST = 0.3, 0.45, 200  # Source pixels in image pixels, and along a side.
_ONE_PIXEL_ATOMS = 2000.0


@dataclass(frozen=True, eq=False)
class SourcePlan:
    lattice: Lattice
    count: float
    faint: Array
    bright: float
    where: Array
    frame: SourceFrame
    capacity: int


def plan_source(start: Start, band: int, options: Options) -> SourcePlan:
    scene, values = start.scene, start.scene.fixed | start.values
    data, lens, source = scene.bands[band], scene.lens(values), scene.sersic_source(values, band)
    arcs = data.render(scene.lensed(values, source, band))
    flux = arcs + data.render(scene.foreground(values, band))
    variance = noise_variance(data, flux, **scene.noise(values, band))

    # The grid holds every ray that carries light near the noise, with room for more.
    significance = np.where(data.mask, 0.0, arcs / np.sqrt(np.where(data.mask, 1.0, variance)))
    lit = significance >= min(0.5, significance.max() / 20)
    traced = np.array(lens.trace(*(axis[lit] for axis in data.grid.coordinates())))
    low, high = np.quantile(traced, [0.002, 0.998], axis=1)
    pixel = data.grid.pixel_scale
    side = 1.2 * np.max(high - low) + 4 * pixel
    scale = options.source_scale or side / (options.source_pixels or _MOST)
    if options.source_scale is None and options.source_pixels is None:
        scale = float(np.clip(scale, _FINEST * pixel, _COARSEST * pixel))
    pixels = options.source_pixels or min(8 * max(math.ceil(side / scale / 8), 4), _MOST)
    x, y = map(float, (low + high) / 2)

    one_pixel = options.atoms == "pixel"
    levels = 1 if one_pixel else default_levels(pixels)
    lattice = Lattice(pixels, float(scale), (x, y), levels, one_pixel)
    frame = SourceFrame.fit(data, lens, source, variance)
    image = sersic_image(start, band, lattice)
    total = float(image.sum()) * scale**2
    faint = faintest_flux(data, lattice)
    if one_pixel:
        bright, where = max(total / _ONE_PIXEL_ATOMS, faint[0]), np.ones(image.shape)
        return SourcePlan(lattice, _ONE_PIXEL_ATOMS, faint, bright, where, frame, 40_000)
    where = _envelope(image, lattice.grid) * _seen(data, lens, lattice.grid)
    return SourcePlan(lattice, 30.0, faint, max(total / 4, 10 * faint.max()), where, frame, 4000)


def _envelope(image: Array, grid: Grid) -> Array:
    """A broad hump of the light's size, at its centroid. It says nothing of any detail."""
    weights = np.maximum(image, 0).ravel() + 1e-300
    x, y = (np.average(axis.ravel(), weights=weights) for axis in grid.coordinates())
    distance = grid.distance_from(x, y)
    radius = np.quantile(distance.ravel(), 0.6, weights=weights, method="inverted_cdf")
    return (1 + (distance / max(radius, 4 * grid.pixel_scale)) ** 2) ** -1.5


def _seen(data: Imaging, lens: Mass, grid: Grid) -> Array:
    """Where the fitted pixels look. Elsewhere atoms would add flux that nothing constrains."""
    traced = lens.trace(*(axis[~data.mask] for axis in data.grid.coordinates()))
    hits = bilinear(*grid.to_pixel(*traced), grid.shape).sum(axis=0).reshape(grid.shape)
    return ndimage.distance_transform_edt(hits == 0) * grid.pixel_scale < data.grid.pixel_scale


def sersic_image(start: Start, band: int, lattice: Lattice) -> Array:
    """The Sersic source on the atoms' grid."""
    source = start.scene.sersic_source(start.scene.fixed | start.values, band)
    return source.brightness(*lattice.grid.coordinates())
