"""The source and the model as FITS files, placed on the sky."""

import io
from collections.abc import Sequence

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from pymc_lens import __version__
from pymc_lens.imaging.astrometry import grid_wcs
from pymc_lens.numerics.grid import Array, Grid
from pymc_lens.results.maps import BandMaps
from pymc_lens.store.files import PathLike, write_bytes


def write_source_fits(path: PathLike, bands: Sequence[BandMaps]) -> None:
    """MEAN, SD and DETECTION for each band, whose number is the EXTVER."""
    planes = []
    for number, band in enumerate(bands, start=1):
        if (source := band.source) is None:
            continue
        factor, unit = band.source_unit
        header = _header(source.grid, band, number)
        header["THRESH"] = factor * source.threshold, "DETECTION is P(brightness > THRESH)"
        planes += [
            _plane("MEAN", factor * source.mean, header, unit),
            _plane("SD", factor * source.sd, header, unit),
            _plane("DETECTION", source.detection, header),
        ]
    _write(path, planes)


def write_model_fits(path: PathLike, bands: Sequence[BandMaps]) -> None:
    """MODEL, RESIDUALS, WHITENED, the components, DATA and MASK for each band, by EXTVER."""
    planes = []
    for number, band in enumerate(bands, start=1):
        data = band.data
        header = _header(data.grid, band, number)
        planes.append(_plane("MODEL", band.model, header, data.unit))
        for name, values in (("RESIDUALS", band.residuals), ("WHITENED", band.whitened)):
            if values is not None:
                planes.append(_plane(name, np.where(data.mask, np.nan, values), header))
        planes += [_plane(name, part, header, data.unit) for name, part in band.components.items()]
        planes.append(_plane("DATA", np.where(data.bad, np.nan, data.image), header, data.unit))
        planes.append(_plane("MASK", data.mask.astype(np.uint8), header))
    _write(path, planes)


def _header(grid: Grid, band: BandMaps, number: int) -> fits.Header:
    """Offsets in arcseconds are the main WCS without a sky position, and alternate A with one."""
    offsets = WCS(naxis=2)
    offsets.wcs.ctype, offsets.wcs.cunit = ["X", "Y"], ["arcsec", "arcsec"]
    offsets.wcs.crpix, offsets.wcs.pc = np.array(grid.to_pixel(0.0, 0.0)) + 1, grid.matrix
    if band.data.reference is None:
        header = offsets.to_header()
    else:
        header = grid_wcs(grid, band.data.reference).to_header()
        header.update(offsets.to_header(key="A"))
    header["EXTVER"] = number, "band"
    header["PIXSCALE"] = grid.pixel_scale, "arcsec"
    header["IMAGE"] = _ascii(band.data.name)
    header["CREATOR"] = f"pymc-lens {__version__}"
    return header


def _plane(name: str, values: Array, header: fits.Header, unit: str = "") -> fits.ImageHDU:
    plane = fits.ImageHDU(np.asarray(values), header, name=_ascii(name).upper())
    if unit:
        plane.header["BUNIT"] = _ascii(unit)
    return plane


def _write(path: PathLike, planes: list[fits.ImageHDU]) -> None:
    first, *rest = planes
    content = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(first.data, first.header), *rest]).writeto(content)
    write_bytes(path, content.getbuffer())


def _ascii(text: str) -> str:
    return text.encode("unicode_escape").decode()
