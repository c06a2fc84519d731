"""How far the quasar images stray from a PSF, and the rest of the image from its model."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf_pixels import Mask
from pymc_lens.numerics.grid import Array
from pymc_lens.prepare.psf_field import Field

_MEDIAN_CHI2 = 0.455  # of one degree of freedom
_FRACTIONS = np.geomspace(0.005, 1.0, 24)
_ZONES = np.array([0, 1, 2, 4, 8, 16, np.inf])  # in FWHM
_CORE = 2.0  # in FWHM


@dataclass(frozen=True, eq=False)
class Errors:
    """Standard deviations per unit flux, on the PSF's pixels."""

    envelope: Array  #: of every image
    core: Array  #: the PSF's core alone
    damage: Array  #: for each image, the further fraction by which its core is wrong

    def variance(self, shape: tuple[int, ...], points: Array) -> Array:
        total = np.zeros(shape)
        for point, damage in zip(points, self.damage, strict=True):
            own = self.envelope**2 + (damage * self.core) ** 2
            total += point[2] ** 2 * pixels.sampled(own, *pixels.offsets(shape, point[:2]), order=1)
        return total

    @classmethod
    def at_first(cls, scale: Array, fwhm: float, spoilt: Mask) -> "Errors":
        radius = np.hypot(*pixels.offsets(scale.shape)) / fwhm
        return cls(0.3 * scale, scale * np.clip(_CORE + 0.5 - radius, 0, 1), spoilt.astype(float))

    @classmethod
    def measured(
        cls,
        field: Field,
        residual: Array,
        other: Array,
        scale: Array,
        points: Array,
        spoilt: Mask,
        least: float,
    ) -> "Errors":
        """`scale` times a fraction, `least` or more, that is fitted ring by ring.

        `other` is the variance of all else, and `spoilt` marks the images with saturated cores.
        """
        light = field.paint(scale**2, 1, points ** [1, 1, 2], order=1)
        # Where the arcs' errors could match the PSF's, they would be taken for them.
        usable = field.good & (light > 0.1 * field.noise + 10 * (other - field.noise))

        def fraction(inside: Mask, guess: float) -> float:
            total = other[inside] + _FRACTIONS[:, None] ** 2 * light[inside]
            # Student's t, so that a knot in an arc does not pass for an error of the PSF.
            loss = (np.log(total) / 2 + 4.5 * np.log1p(residual[inside] ** 2 / total / 8)).sum(1)
            return _FRACTIONS[np.argmin(loss + np.log(_FRACTIONS / guess) ** 2)]

        cores = np.array([field.distance(point[None]) < _CORE for point in points])
        own = np.array([fraction(usable & core, 0.05) for core in cores])
        damaged = spoilt | (own > 2.5 * np.sort(own)[:2].max())
        if not damaged.all():
            usable &= ~cores[damaged].any(0)
        zones, fractions = np.digitize(field.distance(points), _ZONES), [0.05]
        for zone in range(1, len(_ZONES)):
            fractions.append(fraction(usable & (zones == zone), min(fractions[-1], 0.2)))
        # Far out, a larger scatter than this is that of the lens's model and not of the PSF.
        fractions[4:] = np.minimum(fractions[4:], 0.25)
        radius = np.hypot(*pixels.offsets(scale.shape)) / field.fwhm
        envelope = scale * np.interp(radius, [0.6, *(1.4 * _ZONES[1:-1])], fractions[1:])
        core = cls.at_first(scale, field.fwhm, spoilt).core
        return cls(
            np.maximum(envelope, least * scale), core, np.maximum(1.5 * own * damaged, 0.5 * spoilt)
        )


def spoilt_cores(field: Field, residual: Array, quasars: Array, points: Array) -> Mask:
    """The images that seem saturated: masked in the core, or flatter than the fainter ones."""
    masked, peakedness = [], []
    for point in points:
        distance = field.distance(point[None])
        masked.append((~field.good & (distance < 1)).any())
        top, flank = (
            1 + residual[part].sum() / (quasars[part].sum() + 1e-300)
            for part in (field.good & (distance < 0.5), field.good & (np.abs(distance - 1.1) < 0.4))
        )
        peakedness.append(top / max(flank, 1e-3))
    ratio, flux = np.array(peakedness), points[:, 2]
    fainter = [ratio[flux < own] for own in flux]
    flat = [
        len(rest) and own < 0.8 * np.median(rest) for own, rest in zip(ratio, fainter, strict=True)
    ]
    return np.logical_or(masked, flat)


def background_variance(
    field: Field, residual: Array, background: Array, quasars: Array, least: float
) -> Array:
    """What the model of the arcs and the galaxy misses: a fraction of them, `least` or more."""
    light = np.maximum(background - np.quantile(background[field.good], 0.1), 0)
    bright = field.good & (light**2 > 25 * field.noise) & (light > 2 * quasars)
    if bright.sum() < 20:
        return (max(least, 0.1) * light) ** 2
    squares, noise, level = residual[bright] ** 2, field.noise[bright], light[bright]
    chi2 = np.median(squares / (noise + (_FRACTIONS[:, None] * level) ** 2), axis=1)
    return (max(least, _FRACTIONS[np.argmin(np.abs(chi2 - _MEDIAN_CHI2))]) * light) ** 2


def continued(kernel: Array, edge: float) -> Array:
    """The kernel's ring profile, falling as the wings of an aperture do, r⁻³, beyond `edge`."""
    radius = np.hypot(*pixels.offsets(kernel.shape))
    rings = pixels.ring_profile(kernel, radius, radius <= edge)
    last = np.median(kernel[(radius >= 0.8 * edge) & (radius <= edge)])
    return np.where(radius <= edge, rings, last * (0.9 * edge / np.maximum(radius, 1)) ** 3)


def local_scale(kernel: Array, edge: float) -> Array:
    """The size of the PSF near each pixel, which sets how large its errors can be there."""
    nearby = pixels.blurred(np.abs(kernel), 0.5)
    return np.maximum(np.maximum(nearby, continued(nearby, edge)), 1e-9 * kernel.max())


def aliasing(kernel: Array) -> Array:
    """The error of moving a coarsely sampled kernel, which rings along its rows and columns.

    Two splines of different order disagree about as much as either errs.
    """
    squares = np.zeros(kernel.shape)
    for shift in ((0.4, 0), (0, 0.4), (-0.4, 0), (0, -0.4)):
        cubic, quintic = (ndimage.shift(kernel, shift, order=n, mode="nearest") for n in (3, 5))
        squares += (cubic - quintic) ** 2 / 4
    return np.sqrt(squares)
