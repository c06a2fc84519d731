"""From light on the sky to a model of the pixels."""

from functools import cached_property

import numpy as np
import pytensor
from scipy import ndimage

from pymc_lens.imaging.blur import blur, spectrum_of
from pymc_lens.imaging.psf import PSF
from pymc_lens.light.base import Light, LightSum
from pymc_lens.light.rays import Rays
from pymc_lens.numerics.arrays import Array, Value, is_symbolic
from pymc_lens.numerics.grid import Grid

_SPLINE_PADDING = 8  # The spline's ringing beyond the PSF's edge has died out by here.


class PixelLight(Light):
    """Light that makes its own image, and is neither sampled by rays nor blurred."""

    def image(self, renderer: "Renderer") -> Value:
        raise NotImplementedError


class Renderer:
    """Samples light on rays, averages it in pixels and blurs it with the PSF.

    Rays cover `margin` pixels beyond the frame, so that light from there blurs in.
    """

    def __init__(
        self,
        grid: Grid,
        psf: PSF,
        supersampling: int | Array = 1,
        margin: int | None = None,
        blur_radius: int | None = None,
    ) -> None:
        self.grid, self.psf = grid, psf
        middle = np.array(psf.kernel.shape) // 2
        reach = middle if blur_radius is None else np.minimum(middle, blur_radius)
        self.margins = reach if margin is None else np.minimum(reach, margin)
        window = tuple(slice(m - r, m + r + 1) for m, r in zip(middle, reach, strict=True))
        #: Turns brightness per square arcsecond into flux per pixel as it blurs.
        self.kernel = psf.kernel[window] * grid.pixel_area
        self.spectrum = spectrum_of(self.kernel, grid.shape, self.margins)
        rows, columns = map(int, self.margins)
        counts = np.broadcast_to(supersampling, grid.shape)
        counts = np.pad(counts, ((rows, rows), (columns, columns)), mode="edge")
        self.rays = Rays(grid.window(-columns, -rows, counts.shape), counts)

    @cached_property
    def spline(self) -> Array:
        """Cubic B-spline coefficients of the finely sampled PSF."""
        padded = np.pad(self.psf.fine, _SPLINE_PADDING)
        return ndimage.spline_filter(padded, order=3, mode="mirror")

    @cached_property
    def _shared(self) -> tuple[Value, ...]:
        return tuple(map(pytensor.shared, (self.kernel, self.spectrum, self.margins)))

    def blur(self, pixel_means: Value) -> Value:
        """The image of a brightness that is given on the rays' grid."""
        if is_symbolic(pixel_means):
            return blur(pixel_means, *self._shared)
        return blur(pixel_means, self.kernel, self.spectrum, self.margins)

    def render(self, light: Light) -> Value:
        images = [part.image(self) for part in light.parts if isinstance(part, PixelLight)]
        extended = LightSum([part for part in light.parts if not isinstance(part, PixelLight)])
        if extended.parts:
            rays = self.rays.symbolic if extended.symbolic else self.rays
            return sum(images, self.blur(extended.pixel_means(rays)))
        return sum(images, np.zeros(self.grid.shape))
