"""A simulated observation, kept with the truth behind it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from pymc_lens.imaging.correlation import correlated_noise
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf import PSF
from pymc_lens.light.base import Light
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.numerics.grid import Grid

RAYS = 7  #: along a pixel's side: more than any fit chooses


@dataclass(frozen=True, eq=False)
class Mock:
    """A simulated lens. The lens galaxy's light is centred on the origin of `data.grid`."""

    data: Imaging
    lens: Mass
    source: Light
    truth: dict[str, Value]  #: under the names that the fit uses
    noiseless: Array
    arcs: Array  #: the lensed source alone

    def write(self, folder: str | Path, overwrite: bool = False) -> dict[str, Path]:
        """Write image.fits, psf.fits and, given a noise map, sigma.fits; return their paths."""
        data = self.data
        wcs = WCS(naxis=2)
        wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
        wcs.wcs.crpix = np.array(data.grid.to_pixel(0.0, 0.0)) + 1
        wcs.wcs.crval = [150.0, 0.0]
        wcs.wcs.cd = np.diag([-1, 1]) @ data.grid.matrix / 3600  # x runs west
        header = wcs.to_header()
        planes = {"image": (data.image, header), "psf": (data.psf.kernel, None)}
        if data.sigma.any():
            planes["sigma"] = (data.sigma, header)
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = {name: Path(folder, f"{name}.fits") for name in planes}
        for name, plane in planes.items():
            fits.writeto(paths[name], *plane, overwrite=overwrite)
        return paths


def moffat_psf(fwhm: float, axis_ratio: float = 0.92, angle: float = 0.5) -> PSF:
    """A slightly elongated Moffat profile with beta = 3, `fwhm` pixels wide."""
    reach = int(np.ceil(4.5 * fwhm))
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    z = (x + 1j * y) * np.exp(-1j * angle)
    squared = axis_ratio * z.real**2 + z.imag**2 / axis_ratio
    return PSF((1 + (2 ** (1 / 3) - 1) * squared / (fwhm / 2) ** 2) ** -3.0)


def blank_frame(grid: Grid, psf: PSF) -> Imaging:
    """An empty image that renders light finely."""
    zeros = np.zeros(grid.shape)
    return Imaging(zeros, psf, grid, zeros, zeros > 0, supersampling=RAYS, margin=4, name="mock")


def observe(
    frame: Imaging,
    flux: Array,
    sigma: Array,
    rng: np.random.Generator,
    correlation: float = 0.0,
    noise_map: bool = True,
) -> Imaging:
    """Add noise of rms `sigma`, which correlates by up to 0.5 between neighbouring pixels."""
    if not 0 <= correlation <= 0.5:
        raise ValueError(f"correlation must be from 0 to 0.5, not {correlation}")
    if correlation:
        line = np.array([correlation, 1.0, correlation])
        noise = correlated_noise(np.outer(line, line), flux.shape, rng)
    else:
        noise = rng.standard_normal(flux.shape)
    known = sigma if noise_map else np.zeros(flux.shape)
    return Imaging(flux + sigma * noise, frame.psf, frame.grid, known, frame.mask, name=frame.name)
