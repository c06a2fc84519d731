"""A PSF from cutouts of field stars, which come with sky, noise, neighbours and bad pixels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import isotonic_regression

from pymc_lens.errors import InputError
from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf_pixels import Mask
from pymc_lens.numerics.grid import Array


@dataclass
class _Star:
    image: Array  # less its sky, and centred on the middle pixel
    good: Mask
    noise: float
    width: float  # half width at half maximum, in pixels
    saturated: bool


def looks_like_star(image: Array) -> bool:
    """Whether it has bad pixels, or a flat pedestal that holds much of its light."""
    if not np.isfinite(image).all():
        return True
    if min(image.shape) < 15 or np.ptp(image) == 0:
        return False
    radius = np.hypot(*pixels.offsets(image.shape)) / (min(image.shape) / 2)
    inner, outer = np.median(image[(radius > 0.6) & (radius < 0.8)]), np.median(image[radius > 1])
    # A PSF's own wings fall by a factor of several between the two.
    flat = abs(inner - outer) < 0.3 * abs(outer)
    return bool(flat and abs(outer) * image.size > 0.15 * abs(image.sum()))


def stack_stars(images: list[Array]) -> Array:
    """The mean of the stars, each weighted by its signal-to-noise; odd-sized and centred."""
    if not images:
        raise InputError("the PSF needs at least one star")
    reach = max(min(image.shape) for image in images) // 2
    stars = [_centred(image, reach) for image in images]
    whole = [star for star in stars if not star.saturated]
    if not whole:
        raise InputError("the PSF star is saturated or has bad pixels in its core; use another")
    best = max(whole, key=lambda star: star.image.max() / star.noise)
    radius = np.hypot(*pixels.offsets(best.image.shape))

    total, weight = np.zeros((2, *radius.shape))
    for star in stars:
        shared = star.good & best.good
        shared &= radius < (radius[shared].min(initial=reach) + 4 * best.width)
        if not best.image[shared].sum() > 0:
            continue
        flux = star.image[shared].sum() / best.image[shared].sum()
        # Stars differ by a few percent wherever they are bright, so there they count alike.
        variance = (star.noise / flux) ** 2 + (0.03 * best.image) ** 2
        total += star.good * star.image / flux / variance
        weight += star.good / variance
    seen = weight > 0
    mean = _filled(total / np.where(seen, weight, 1), seen, radius)
    return denoised(mean, np.where(seen, weight, weight[seen].min()) ** -1.0, radius, best.width)


def _centred(image: Array, reach: int) -> _Star:
    good = np.isfinite(image)
    if good.sum() < 25:
        raise InputError("the PSF is empty: it has too few finite pixels for a star")
    from_middle = np.hypot(*pixels.offsets(image.shape))
    outskirts = image[good & (from_middle >= np.quantile(from_middle[good], 0.7))]
    sky = np.median(outskirts)
    values = np.where(good, image - sky, 0)
    # The star is the one that the cutout was made for, though a neighbour may be brighter.
    nearest = ndimage.distance_transform_edt(~good, return_distances=False, return_indices=True)
    patched = values[tuple(nearest)]
    smooth = ndimage.median_filter(patched, 3)
    start = pixels.peak(smooth * np.exp(-0.5 * (8 * from_middle / min(image.shape)) ** 2))
    near = np.hypot(*pixels.offsets(image.shape, start)) <= max(min(image.shape) / 8, 3)
    core = patched * near
    noise = max(1.4826 * np.median(np.abs(outskirts - sky)), 1e-9 * core.max())
    if not core.max() > 10 * noise:
        raise InputError("the PSF is empty: there is no star near the middle of its frame")
    width = pixels.half_width(core)
    centre = pixels.centroid(patched, start, max(1.5 * width, 1.5))
    radius = np.hypot(*pixels.offsets(image.shape, centre))

    # A star has about a seventh as many pixels above 80% of its peak as above 20%.
    top, base = (np.count_nonzero(core > level * core.max()) for level in (0.8, 0.2))
    saturated = bool((top > 5 and top > 0.33 * base) or not good[radius < width + 0.5].all())
    if saturated:
        good &= ~ndimage.binary_dilation(core > 0.3 * core.max(), iterations=3)
    if not good.any():
        raise InputError("the PSF star is saturated all over its frame")

    column, row = pixels.offsets((2 * reach + 1,) * 2) + centre[:, None, None]
    values = np.where(good, values, pixels.ring_profile(values, radius, good))
    moved = ndimage.map_coordinates(values, [row, column], order=5, mode="nearest")
    good = ndimage.map_coordinates(good * 1.0, [row, column], order=1, mode="grid-constant") > 0.9
    return _Star(moved, good & ~_neighbours(moved, good, noise, width), noise, width, saturated)


def _neighbours(image: Array, good: Mask, noise: float, width: float) -> Mask:
    """Light with no counterpart on the far side of the star. Spikes and rings have one."""
    radius = np.hypot(*pixels.offsets(image.shape))
    rings = pixels.ring_profile(image, radius, good)
    smooth = ndimage.gaussian_filter(np.where(good, image, rings), 1.0)
    expected = np.maximum(smooth[::-1, ::-1], np.maximum(rings, 0))
    found = (smooth > 2.5 * expected + 2.5 * noise) & (radius > 3 * width)
    return ndimage.binary_dilation(found, iterations=int(width) + 2) & (radius > 2 * width)


def _filled(image: Array, good: Mask, radius: Array) -> Array:
    """Holes take the value across the centre, or else that of their ring."""
    rings = pixels.ring_profile(image, radius, good)
    return np.where(good, image, np.where(good, image, rings)[::-1, ::-1])


def denoised(image: Array, variance: Array, radius: Array, width: float) -> Array:
    """Keep departures from the mean profile only where they stand above the noise.

    A quasar far brighter than the star would otherwise print the star's noise on the model.
    """
    rings = pixels.ring_profile(image, radius)
    # Where the wings sink below the noise, all that is known of them is that they fall.
    outward = np.argsort(radius, axis=None)
    faint = outward[(rings**2 < variance).flat[outward]]
    rings.flat[faint] = isotonic_regression(rings.flat[faint], increasing=False).x
    rings = np.maximum(rings, 0)
    detail = image - rings
    # Real detail in the wings is the same on both sides of the star, and noise is not.
    smooth = ndimage.gaussian_filter(detail, 0.8, mode="constant")
    shared = ndimage.gaussian_filter(smooth * smooth[::-1, ::-1], 2.5, mode="constant")
    spread = ndimage.gaussian_filter((smooth - smooth[::-1, ::-1]) ** 2 / 2, 4.0)
    even = np.clip(shared / (spread + 1e-300) - 1, 0, 1) * (smooth + smooth[::-1, ::-1]) / 2
    bright = rings**2 / (rings**2 + 9 * variance)
    bright[(radius < 3 * width) | (image**2 > 100 * variance)] = 1
    return rings + bright * detail + (1 - bright) * even
