"""An image with everything needed to model it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pymc_lens.imaging.psf import PSF
from pymc_lens.imaging.render import Renderer
from pymc_lens.light.base import Light
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.numerics.grid import Grid


@dataclass(frozen=True, eq=False)
class Imaging:
    """One exposure or band."""

    image: Array  #: float64, and zero under the mask's NaNs
    psf: PSF
    grid: Grid
    sigma: Array  #: per-pixel noise; all zero where no noise map is known
    mask: Array  #: True where pixels are left out
    supersampling: int | Array = 1  #: rays along a pixel's side, for all pixels or for each
    correlation: Array | None = None  #: noise autocorrelation, odd-sized with 1 in the middle
    margin: int | None = None  #: pixels beyond the frame whose light blurs in; None: the PSF's reach
    blur_radius: int | None = None  #: pixels of the PSF used for extended light; None: all of it
    exposure: float | None = None  #: electrons per image unit, if known
    unit: str = ""
    name: str = "image"

    def replace(self, **changes: Any) -> "Imaging":
        return replace(self, **changes)

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.grid, self.psf, self.supersampling, self.margin, self.blur_radius)

    def render(self, light: Light) -> Value:
        """The model image: an array if every parameter is a number, an expression otherwise."""
        return self.renderer.render(light)
