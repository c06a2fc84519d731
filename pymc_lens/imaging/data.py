"""An image with everything needed to model it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_lens.errors import InputError
from pymc_lens.imaging import checks
from pymc_lens.imaging.psf import PSF, as_psf
from pymc_lens.numerics.grid import Grid

# Bad input is reported before any of these slow modules loads.
if TYPE_CHECKING:
    from pathlib import Path

    from astropy.nddata import CCDData
    from astropy.wcs import WCS
    from xarray import Dataset

    from pymc_lens.imaging.render import Renderer
    from pymc_lens.light.base import Light
    from pymc_lens.numerics.arrays import Array, Value


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Imaging:
    """One exposure or band.

    Give `pixel_scale` in arcseconds or a `grid`, and at most one of `sigma`, `variance` and
    `weight` (inverse variance), as a map or a number. Pixels that are not finite, or whose noise
    is zero, negative or huge, are found and kept in `bad`, unless that is given.
    """

    image: "Array"  #: float64, and zero at bad pixels
    psf: PSF
    grid: Grid
    sigma: "Array"  #: per-pixel noise; all zero where no noise map is known
    mask: "Array"  #: True where pixels are left out
    supersampling: "int | Array"  #: rays along a pixel's side, for all pixels or for each
    correlation: "Array | None"  #: noise autocorrelation, odd-sized with 1 in the middle
    margin: int | None  #: pixels beyond the frame whose light blurs in; None: the PSF's reach
    blur_radius: int | None  #: pixels of the PSF used for extended light; None: all of it
    exposure: float | None  #: electrons per image unit, if known
    unit: str
    name: str
    zero_point: float | None  #: AB magnitude of one image unit, if known
    reference: tuple[float, float] | None  #: ICRS RA and Dec of x = y = 0, in degrees
    bad: "Array"  #: True where a pixel has no usable value; these stay masked

    def __init__(
        self,
        image: ArrayLike,
        psf: PSF | ArrayLike,
        grid: Grid | None = None,
        sigma: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        supersampling: "int | Array" = 1,
        correlation: ArrayLike | None = None,
        *,
        pixel_scale: float | None = None,
        weight: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        margin: int | None = None,
        blur_radius: int | None = None,
        exposure: float | None = None,
        unit: str = "",
        name: str = "image",
        zero_point: float | None = None,
        reference: tuple[float, float] | None = None,
        bad: ArrayLike | None = None,
    ) -> None:
        with checks.naming(name):
            values = checks.image(image)
            shape = values.shape
            noise = checks.noise(shape, sigma=sigma, weight=weight, variance=variance)
            bad = checks.unusable(values, noise) if bad is None else checks.flags(bad, shape)
            bad = bad | ~np.isfinite(values) | ~np.isfinite(noise)
            mask = bad | checks.flags(mask, shape)
            if mask.all():
                raise InputError("every pixel is masked, not finite or without weight")
            if exposure is not None and not 0 < exposure < np.inf:
                raise InputError(f"the exposure must be positive, not {exposure}")
            vars(self).update(
                image=np.where(bad, 0.0, values),
                psf=as_psf(psf),
                grid=checks.grid(shape, grid, pixel_scale),
                sigma=np.where(bad, 0.0, noise),
                mask=mask,
                supersampling=checks.supersampling(supersampling, shape),
                correlation=None if correlation is None else checks.correlation(correlation),
                margin=margin,
                blur_radius=blur_radius,
                exposure=exposure,
                unit=unit,
                name=name,
                zero_point=zero_point,
                reference=reference,
                bad=bad,
            )

    @classmethod
    def from_fits(cls, path: "str | Path", psf: Any, **options: Any) -> "Imaging":
        """Read an image, with its noise map, flags and WCS where the file has them.

        `psf` is a file, a list of files of stars, an array or a `PSF`. The options are those of
        the constructor, where `sigma`, `weight`, `variance` and `mask` may be files too, and:

        - `position` (RA and Dec) or `pixel` (column and row, from 0), and `size` in arcseconds,
          to cut a square from a larger image;
        - `psf_oversampling` or `psf_pixel_scale`, where the PSF's header does not give them.
        """
        from pymc_lens.imaging.reading import read_fits

        return cls(**read_fits(path, psf, **options))

    @classmethod
    def from_ccddata(cls, ccd: "CCDData", psf: Any, **options: Any) -> "Imaging":
        """Take the data, uncertainty, mask, unit and WCS of a `CCDData`; see `from_fits`."""
        from pymc_lens.imaging.reading import read_ccddata

        return cls(**read_ccddata(ccd, psf, **options))

    @classmethod
    def from_dataset(cls, dataset: "Dataset") -> "Imaging":
        from pymc_lens.imaging.dataset import unpack

        return cls(**unpack(dataset))

    def to_dataset(self) -> "Dataset":
        """Everything, as plain arrays and attributes that netCDF can hold."""
        from pymc_lens.imaging.dataset import pack

        return pack(self._state())

    def _state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def replace(self, **changes: Any) -> "Imaging":
        """A copy with some attributes changed. A new `sigma` may hold zeros, which mask nothing."""
        if np.shape(changes.get("image", self.image)) != self.image.shape:
            changes = {"bad": False} | changes
        return Imaging(**self._state() | changes)

    def recentred(self, x: float, y: float) -> "Imaging":
        """The same pixels and sky, with the origin moved to the point that is now (x, y)."""
        grid = Grid(self.grid.shape, self.grid.matrix, self.grid.origin - (x, y))
        if self.wcs is None:
            return self.replace(grid=grid)
        ra, dec = self.wcs.pixel_to_world_values(*self.grid.to_pixel(x, y))
        return self.replace(grid=grid, reference=(float(ra), float(dec)))

    def cutout(self, radius: float) -> "Imaging":
        """The smallest frame that holds every pixel within `radius` arcseconds of the origin."""
        rows, columns = np.nonzero(self.grid.distance_from(0, 0) <= radius * (1 + 1e-9))
        if not rows.size:
            raise InputError(f"{self.name}: no pixel lies within {radius} arcsec of the origin")
        box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        maps = ["image", "sigma", "mask", "bad"] + ["supersampling"] * bool(
            np.ndim(self.supersampling)
        )
        cut = {name: getattr(self, name)[box] for name in maps}
        grid = self.grid.window(int(columns.min()), int(rows.min()), cut["image"].shape)
        return self.replace(grid=grid, **cut)

    @cached_property
    def wcs(self) -> "WCS | None":
        """The celestial WCS of this frame, or None if the image came without one."""
        if self.reference is None:
            return None
        from pymc_lens.imaging.astrometry import grid_wcs

        return grid_wcs(self.grid, self.reference)

    @cached_property
    def renderer(self) -> "Renderer":
        from pymc_lens.imaging.render import Renderer

        return Renderer(self.grid, self.psf, self.supersampling, self.margin, self.blur_radius)

    def render(self, light: "Light") -> "Value":
        """The model image: an array if every parameter is a number, an expression otherwise."""
        return self.renderer.render(light)

    def __repr__(self) -> str:
        rows, columns = self.image.shape
        return (
            f"<Imaging {self.name!r}: {columns}×{rows} pixels of {self.grid.pixel_scale:.4g}″, "
            f"{self.mask.sum()} masked>"
        )
