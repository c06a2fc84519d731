"""The attributes of an `Imaging` as an xarray Dataset, and back without loss."""

from typing import Any

import numpy as np
from xarray import Dataset

from pymc_lens.imaging.psf import PSF
from pymc_lens.numerics.grid import Grid

_MAPS = ("image", "sigma", "mask", "bad", "supersampling")
_SCALARS = {
    "supersampling": int,
    "margin": int,
    "blur_radius": int,
    "exposure": float,
    "zero_point": float,
    "unit": str,
    "name": str,
}


def pack(state: dict[str, Any]) -> Dataset:
    grid, psf = state["grid"], state["psf"]
    arrays = {name: (("row", "column"), state[name]) for name in _MAPS if np.ndim(state[name])}
    arrays["psf"] = (("psf_row", "psf_column"), psf.fine)
    if state["correlation"] is not None:
        arrays["correlation"] = (("row_lag", "column_lag"), state["correlation"])
    # netCDF has no None, so what is unknown is left out.
    attrs = {n: state[n] for n in [*_SCALARS, "reference"] if n not in arrays}
    attrs = {name: value for name, value in attrs.items() if value is not None}
    attrs |= {
        "grid_matrix": grid.matrix.ravel(),
        "grid_origin": grid.origin,
        "psf_oversampling": psf.oversampling,
    }
    return Dataset(arrays, attrs=attrs)


def unpack(dataset: Dataset) -> dict[str, Any]:
    attrs = dataset.attrs
    state = {name: kind(attrs[name]) for name, kind in _SCALARS.items() if name in attrs}
    state |= {name: dataset[name].values for name in [*_MAPS, "correlation"] if name in dataset}
    if "reference" in attrs:
        state["reference"] = tuple(map(float, attrs["reference"]))
    matrix, origin = np.reshape(attrs["grid_matrix"], (2, 2)), np.array(attrs["grid_origin"])
    state["grid"] = Grid(state["image"].shape, matrix, origin)
    state["psf"] = PSF.from_fine(dataset["psf"].values, int(attrs["psf_oversampling"]))
    return state
