"""A lens as a COOLEST template, and back. This module needs the optional `coolest` package."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from coolest.template import lazy as template
from coolest.template.json import JSONSerializer
from coolest.template.standard import COOLEST
from scipy import ndimage

from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.mass.base import Mass, MassSum
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sheet import Sheet
from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.at_once import is_built_in
from pymc_lens.numerics.ellipse import axis_ratio, major_axis
from pymc_lens.numerics.grid import Grid
from pymc_lens.results.exchange_lenstronomy import (
    from_lenstronomy,
    require_numbers,
    to_lenstronomy,
)
from pymc_lens.store.files import PathLike, read_json, write_bytes, write_text

_PIXELATED = "PixelatedRegularGridPotential"
_EXACT = "pymc_lens.pixelated_profiles"  # The key in `meta` that says what the pixels stand for.


def write_coolest(
    path: PathLike,
    lens: Mass,
    data: Imaging | None = None,
    *,
    z_lens: float | None = None,
    overwrite: bool = False,
) -> None:
    """Write a lens whose parameters are numbers to a JSON file, with FITS files beside it.

    One holds the image of `data`, north up. Another holds the potential, on the same pixels, of
    any profiles that COOLEST lacks.
    """
    require_numbers(lens)
    path = Path(path).absolute()
    grid, image = _north_up(data)
    image_name, potential_name = f"{path.stem}_image.fits", f"{path.stem}_potential.fits"
    observation, maps, meta = template.Observation(), {image_name: image}, {}
    _point_at(observation.pixels, image_name, grid)

    entities = [_entity(part, index, z_lens) for index, part in enumerate(lens.parts)]
    others = [part for part, entity in zip(lens.parts, entities, strict=True) if entity is None]
    if others:
        maps[potential_name] = MassSum(others).potential(*grid.coordinates())
        model = template.MassModel(_PIXELATED)
        _point_at(model[0].parameters["pixels"], potential_name, grid)
        entities.append(template.MassField("potential", z_lens, mass_model=model))
        if all(is_built_in(type(part)) for part in others):
            meta[_EXACT] = to_lenstronomy(MassSum(others))

    origin = SkyCoord(*(data and data.reference or (0, 0)), unit="deg")
    standard = COOLEST(
        "MAP",
        template.CoordinatesOrigin(*origin.to_string("hmsdms", precision=6).split()),
        template.LensingEntityList(*(entity for entity in entities if entity is not None)),
        observation,
        template.Instrument(grid.pixel_scale),
        metadata=meta,
    )
    for file in [path, *map(path.with_name, maps)]:
        if file.exists() and not overwrite:
            raise InputError(f"{file}: exists already; pass overwrite=True to replace it")
    for name, pixels in maps.items():
        content = io.BytesIO()
        fits.PrimaryHDU(pixels).writeto(content)
        write_bytes(path.with_name(name), content.getvalue())
    write_text(path, standard.to_JSON(indent=2, exclude_keys=standard.exclude_keys))


def read_coolest(path: PathLike) -> Mass:
    """The lens of a COOLEST file, at its point estimates. Its light profiles are not read."""
    read_json(path)  # For its plain errors.
    file = Path(path).absolute()
    # Only the plain JSON is loaded: coolest's other format is a pickle, which can run code.
    reader = JSONSerializer(str(file.with_name("template")), check_external_files=False)
    try:
        standard = reader.load_simple(str(file), validate=False)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a COOLEST template ({error!r})") from error
    lenses = [entity for entity in standard.lensing_entities if len(entity.mass_model)]
    if not lenses:
        raise InputError(f"{path}: has no mass profile")
    if len({entity.redshift for entity in lenses} - {None}) > 1:
        raise InputError(f"{path}: has mass at several redshifts, and a lens here is one plane")
    parts = []
    for profile in (profile for entity in lenses for profile in entity.mass_model):
        if profile.type == _PIXELATED and _EXACT in standard.meta:
            parts += from_lenstronomy(*standard.meta.pop(_EXACT)).parts
        else:
            parts.append(_part(path, profile))
    return MassSum(parts)


def _east_of_north(first: float, second: float) -> float:
    """The angle of an ellipticity or a shear, in (-90, 90] degrees."""
    return 90 - (180 - np.degrees(major_axis(first, second))) % 180


def _entity(part: Mass, index: int, redshift: float | None) -> Any:
    """The COOLEST entity of a profile, or None if the standard has no such profile."""
    match part if is_built_in(type(part)) else None:
        case EPL() as lens:
            # coolest's API cannot evaluate its own SIE, so that goes out as a PEMD too.
            holder, kind = template.Galaxy, "PEMD"
            values = {"theta_E": lens.einstein_radius, "gamma": lens.slope}
            values |= {"q": axis_ratio(lens.e1, lens.e2), "phi": _east_of_north(lens.e1, lens.e2)}
            values |= {"center_x": lens.x, "center_y": lens.y}
        case Shear() as shear:
            holder, kind = template.MassField, "ExternalShear"
            gamma = shear.gamma1, shear.gamma2
            values = {"gamma_ext": np.hypot(*gamma), "phi_ext": _east_of_north(*gamma)}
        case Sheet() as sheet:
            holder, kind, values = template.MassField, "ConvergenceSheet", {"kappa_s": sheet.kappa}
        case _:
            return None
    entity = holder(f"{type(part).__name__} {index}", redshift, mass_model=template.MassModel(kind))
    for name, value in values.items():
        entity.mass_model[0].parameters[name].set_point_estimate(float(value))
    return entity


def _north_up(data: Imaging | None) -> tuple[Grid, Array]:
    """A square about the origin with x along its rows, as coolest assumes. NaN is no data."""
    if data is None:  # coolest does not load a template without an image.
        return Grid.regular((200, 200), 0.05), np.full((200, 200), np.nan)
    side = round(2 * np.abs(data.grid.coordinates()).max() / data.grid.pixel_scale) + 1
    grid = Grid.regular((side, side), data.grid.pixel_scale)
    where = np.round(data.grid.to_pixel(*grid.coordinates())[::-1], 6)
    image = ndimage.map_coordinates(data.image, where, order=1)
    missing = ndimage.map_coordinates(data.bad.astype(float), where, order=1, cval=1.0)
    return grid, np.where(missing > 0, np.nan, image)


def _point_at(pixels: Any, name: str, grid: Grid) -> None:
    edges = np.array([-0.5, grid.shape[0] - 0.5])
    across, up = (side.tolist() for side in grid.to_sky(edges, edges))
    pixels.set_grid(name, across, up, *grid.shape, check_fits_file=False)


def _part(path: PathLike, profile: Any) -> Mass:
    if profile.type not in ("PEMD", "SIE", "ExternalShear", "ConvergenceSheet"):
        raise InputError(f"{path}: pymc_lens has no counterpart of COOLEST's {profile.type}")
    values = {name: value.point_estimate.value for name, value in profile.parameters.items()}
    for name, value in values.items():
        if not isinstance(value, int | float):
            raise InputError(f"{path}: {name} of {profile.type} has no point estimate")
    if profile.type == "ConvergenceSheet":
        return Sheet(values["kappa_s"])
    if profile.type == "ExternalShear":
        return Shear(gamma=values["gamma_ext"], angle=np.radians(values["phi_ext"] + 90))
    shape = {"q": values["q"], "angle": np.radians(values["phi"] + 90)}
    shape |= {"x": values["center_x"], "y": values["center_y"]}
    radius, slope = values["theta_E"], values.get("gamma", 2)
    return SIE(radius, **shape) if slope == 2 else EPL(radius, slope, **shape)
