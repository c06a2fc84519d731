"""The point-spread function."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pymc_lens.errors import InputError
from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf_stars import looks_like_star, stack_stars
from pymc_lens.numerics.grid import Array

MAX_OVERSAMPLING = 5  # finer samples add nothing to the spline through them


class PSF:
    """The image of a point source on the data's pixels, with unit sum.

    `kernel` has odd sides, and a source lies at the centre of its middle pixel. `fine` is the
    same response sampled `oversampling` times more finely: `kernel` is every such sample of it.

    `image` may have any sum and size. The argument `oversampling` is the number of its pixels
    along one of the data's, and need not be whole. `centre` is the (column, row) of the source: by
    default the middle pixel if the peak or the centroid is in it, and otherwise the centroid.
    """

    kernel: Array
    fine: Array
    oversampling: int

    def __init__(
        self, image: ArrayLike, oversampling: float = 1, centre: ArrayLike | None = None
    ) -> None:
        values = _checked(image)
        if not 1 / 3 <= oversampling <= 100:
            raise InputError(
                f"the PSF's pixels are {oversampling:.3g} to one of the image's, and must be 1/3 "
                "to 100; give its pixel scale or oversampling"
            )
        at = _centre(values) if centre is None else np.asarray(centre, dtype=float)
        steps = int(np.clip(round(oversampling), 1, MAX_OVERSAMPLING))
        if oversampling != 1 or (2 * at + 1 != values.shape[::-1]).any() or (at % 1).any():
            values = pixels.rebinned(values, at, oversampling, steps)
        self._set(values, steps)

    def _set(self, fine: Array, oversampling: int) -> None:
        total = fine[::oversampling, ::oversampling].sum()
        # Leaving a unit sum alone keeps a stored PSF the same to the last bit.
        self.fine = fine if abs(total - 1) < 1e-13 else fine / total
        self.kernel = np.ascontiguousarray(self.fine[::oversampling, ::oversampling])
        self.oversampling = oversampling

    @classmethod
    def from_fine(cls, fine: ArrayLike, oversampling: int = 1) -> "PSF":
        """From samples of a whole pixel's response, taken as they are: an effective PSF."""
        values = _checked(fine)
        if any((side - 1) % (2 * oversampling) for side in values.shape):
            raise InputError(
                f"the PSF's sides must be one more than a multiple of {2 * oversampling}, "
                f"not {values.shape}"
            )
        psf = cls.__new__(cls)
        psf._set(values, oversampling)
        return psf

    @classmethod
    def from_stars(cls, stars: Sequence[ArrayLike], oversampling: float = 1) -> "PSF":
        """Stack cutouts of field stars, less their sky and neighbours. NaN marks bad pixels.

        A saturated star adds to the wings alone.
        """
        return cls(stack_stars([_plane(star) for star in stars]), oversampling)

    @property
    def fwhm(self) -> float:
        """The full width at half maximum, in pixels, from the area above half the peak."""
        reach = min(3 * pixels.half_width(self.fine) + 2, max(self.fine.shape) / 2)
        steps = np.linspace(-reach, reach, 101)
        core = pixels.sampled(self.fine, *np.meshgrid(steps, steps))
        return 2 * pixels.half_width(core) * (steps[1] - steps[0]) / self.oversampling

    def transformed(
        self,
        scale: float = 1.0,
        angle: float = 0.0,
        shear: tuple[float, float] = (0.0, 0.0),
        blur: float = 0.0,
    ) -> "PSF":
        """Magnify, rotate, shear and then broaden the PSF, in the frame of its pixels.

        `angle` is in radians, from the column axis toward the row axis. A `shear` (g1, g2) keeps
        the area, and g1 > 0 stretches along the column axis. `blur` is a Gaussian's σ in pixels.
        """
        if not (0.1 <= scale <= 10 and 0 <= blur <= 100 and np.hypot(*shear) < 0.9):
            raise InputError(f"cannot give a PSF scale {scale}, shear {shear} and blur {blur}")
        return self.mapped(linear_map(scale, angle, shear), blur)

    def mapped(self, matrix: Array, blur: float = 0.0) -> "PSF":
        """The PSF with each (column, row) offset moved to `matrix` @ offset, then broadened."""
        k = self.oversampling
        corner = np.abs(matrix) @ (np.array(self.kernel.shape[::-1]) // 2)
        reach = np.ceil(corner + 4 * blur - 0.01).astype(int)
        target = np.array(pixels.offsets(tuple(2 * k * reach[::-1] + 1)))
        fine = pixels.sampled(self.fine, *np.tensordot(np.linalg.inv(matrix), target, 1))
        return PSF.from_fine(pixels.blurred(fine, (k * blur) ** 2), k)


def linear_map(scale: float, angle: float, shear: tuple[float, float]) -> Array:
    """The matrix that magnifies, rotates and then shears."""
    (g1, g2), cos, sin = shear, np.cos(angle), np.sin(angle)
    stretch = np.array([[1 + g1, g2], [g2, 1 - g1]]) / np.sqrt(1 - g1**2 - g2**2)
    return scale * stretch @ np.array([[cos, -sin], [sin, cos]])


def as_psf(psf: PSF | ArrayLike, oversampling: float = 1) -> PSF:
    """A PSF from whatever a user calls one: a kernel, or a star with its sky."""
    if isinstance(psf, PSF):
        return psf
    image = _plane(psf)
    if looks_like_star(image):
        return PSF.from_stars([image], oversampling)
    return PSF(image, oversampling)


def _plane(image: ArrayLike) -> Array:
    values = np.ma.filled(np.ma.array(image, dtype=float, copy=True), np.nan).view(np.ndarray)
    if values.ndim != 2 or not values.size:
        raise InputError(f"the PSF must be a two-dimensional image, not of shape {values.shape}")
    return values


def _checked(image: ArrayLike) -> Array:
    values = _plane(image)
    if not np.isfinite(values).all():
        raise InputError("the PSF has pixels that are not finite; use PSF.from_stars for a star")
    if not values.sum() > 0:
        raise InputError(f"the PSF is empty: its sum is {values.sum():.3g}")
    return values


def _centre(image: Array) -> Array:
    middle = (np.array(image.shape[::-1]) - 1) / 2
    odd = not (middle % 1).any()
    if odd and image[int(middle[1]), int(middle[0])] == image.max():
        return middle
    centre = pixels.centroid(image, pixels.peak(image), max(2 * pixels.half_width(image), 2.0))
    return middle if odd and np.abs(centre - middle).max() < 0.499 else centre
