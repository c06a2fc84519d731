"""The pixels to fit, and how finely to render them."""

import numpy as np
from scipy import ndimage

from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf import PSF
from pymc_lens.light.base import Light
from pymc_lens.light.rays import Rays
from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.grid import Grid
from pymc_lens.prepare.background import block_sums, significance

_BLUR_RADIUS = 1.5  #: arcseconds; PSF wings beyond it spread extended light too thinly to matter
_MOST_RAYS = 4


def circle(data: Imaging, radius: float, rays: int = 1, margin: int = 3) -> Imaging:
    """The pixels within `radius` of the origin, lit by rays out to `margin` pixels beyond it."""
    data, scale = data.cutout(radius), data.grid.pixel_scale
    distance = data.grid.distance_from(0, 0)
    return data.replace(
        mask=data.mask | (distance > radius),
        supersampling=rays * (distance <= radius + margin * scale),
        margin=margin,
        blur_radius=max(int(_BLUR_RADIUS / scale), int(4 * data.psf.fwhm)),
    )


def binned(data: Imaging, noise: Array, side: int) -> tuple[Imaging, Array]:
    """A rough copy with squares of `side` pixels summed, and its noise."""
    if side == 1:
        return data, noise
    weight = block_sums(~data.mask / noise**2, side)
    empty = block_sums(data.mask, side) > side**2 / 2
    weight = np.where(empty, weight.max(), weight)
    image = side**2 * block_sums(data.image * ~data.mask / noise**2, side) / weight
    grid = Grid(
        image.shape, side * data.grid.matrix, np.array(data.grid.to_sky(*[side / 2 - 0.5] * 2))
    )
    box = np.convolve(np.ones(side), [1.0] if side % 2 else [0.5, 0.5])
    kernel = ndimage.convolve(np.pad(data.psf.kernel, side), np.outer(box, box), mode="constant")
    row, column = np.array(kernel.shape) // 2 % side
    psf = PSF.from_fine(kernel[row::side, column::side])
    return Imaging(image, psf, grid, mask=empty, name=data.name), side**2 / np.sqrt(weight)


def fitted_radius(data: Imaging, einstein_radius: float, arcs: Array, noise: Array) -> float:
    """A radius that holds the arcs and some sky, given a model image of the lensed light."""
    fwhm = data.psf.fwhm * data.grid.pixel_scale
    seen = significance(arcs / noise, data.mask, data.psf.fwhm / 2)
    bright = seen > max(0.08 * seen.max(), min(4.0, 0.5 * seen.max()))
    reach = data.grid.distance_from(0, 0)[bright].max(initial=0.0) + 2 * fwhm
    least = max(1.5 * einstein_radius, einstein_radius + 4 * fwhm)
    return float(max(min(reach, 2.1 * einstein_radius), least))


def light_margin(data: Imaging, light: Array, noise: Array, radius: float) -> int:
    """How many pixels beyond the circle still blur a noticeable amount of light into it."""
    rim = ~data.mask & (data.grid.distance_from(0, 0) > 0.9 * radius)
    level = np.quantile(light[rim] / noise[rim], 0.8) if rim.any() else 0.0
    across = data.psf.kernel.sum(axis=0)
    beyond = np.cumsum(across[: len(across) // 2])[::-1]  # the share past each straight edge
    return int(np.clip(np.count_nonzero(level * beyond > 0.05), 2, 10))


def supersampling(data: Imaging, galaxy: Light, lensed: Light, noise: Array) -> Array:
    """Rays along each pixel's side: the fewest that leave an error well under the noise.

    The arcs get at least 2, since a free-form source may be sharper than this one.
    """
    lit = np.broadcast_to(data.supersampling, noise.shape) > 0

    def image(light: Light, rays: int) -> Array:
        return light.pixel_means(Rays(data.grid, rays * lit)) * data.grid.pixel_area / noise

    counts = np.ones(noise.shape, int)
    for light in (galaxy, lensed):
        exact = image(light, _MOST_RAYS + 2)
        for rays in range(1, _MOST_RAYS):
            # The PSF averages each pixel's error over its neighbours.
            error = ndimage.gaussian_filter(image(light, rays) - exact, data.psf.fwhm / 2.355)
            counts[np.abs(error) > 0.08] = np.maximum(counts[np.abs(error) > 0.08], rays + 1)
    arcs = exact > min(0.5, 0.1 * exact.max())
    counts = np.maximum(counts, 2 * ndimage.binary_dilation(arcs))
    core = data.grid.distance_from(0, 0) < 3 * data.grid.pixel_scale
    return lit * np.maximum(ndimage.maximum_filter(counts, 3), 3 * core)
