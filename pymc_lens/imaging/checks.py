"""Checking the arrays of an image, and putting them in one form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymc_lens.errors import InputError
from pymc_lens.numerics.grid import Array, Grid

MAX_PIXELS = 2048**2
PIXEL_SCALES = (1e-5, 30.0)  # arcseconds


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Start the message of an `InputError` with the name of the file that caused it."""
    try:
        yield
    except InputError as error:
        if hasattr(error, "named"):
            raise
        named = InputError(" ".join(f"{name}: {error}".splitlines()))
        vars(named)["named"] = True
        raise named from None


def size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_PIXELS:
        raise InputError(
            f"{_sides(shape)} pixels is past the limit of 2048×2048; give a position and a size"
        )


def same_shape(what: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise InputError(
            f"the {what} has {_sides(shape)} pixels but the image has {_sides(expected)}"
        )


def image(values: ArrayLike) -> Array:
    shape = np.shape(values)
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"the image must have two dimensions, not the shape {shape}")
    size(shape)
    return _floats(values)


def noise(shape: tuple[int, ...], **maps: ArrayLike | None) -> Array:
    """σ from whichever of sigma, variance and weight is given; NaN where that has no meaning."""
    given = {kind: values for kind, values in maps.items() if values is not None}
    if len(given) > 1:
        raise InputError(f"give one noise map, not {' and '.join(given)}")
    if not given:
        return np.zeros(shape)
    ((kind, values),) = given.items()
    values = _spread(f"{kind} map", _floats(values), shape)
    with np.errstate(all="ignore"):
        power = {"sigma": 1, "variance": 0.5, "weight": -0.5}[kind]
        return np.where(values >= 0, values**power, np.nan)


def unusable(values: Array, sigma: Array) -> NDArray[np.bool_]:
    """Pixels that a noise map rules out, with a zero or with a huge value such as 1e8."""
    known = sigma[np.isfinite(sigma) & (sigma > 0)]
    if not known.size:
        return np.zeros(sigma.shape, dtype=bool)
    # Photon noise can be far above the sky's too, but it stays below the signal.
    return (sigma == 0) | ((sigma > 1e4 * np.quantile(known, 0.02)) & (sigma > np.abs(values)))


def flags(mask: ArrayLike | None, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return _spread("mask", _floats(False if mask is None else mask), shape) != 0


def pixel_scale(scale: float) -> float:
    low, high = PIXEL_SCALES
    if not low <= scale <= high:
        raise InputError(f"the pixel scale must be {low:g} to {high:g} arcsec, not {scale:g}")
    return float(scale)


def grid(shape: Any, given: Grid | None, scale: Any) -> Grid:
    if given is not None and scale is not None:
        raise InputError("give a grid or a pixel scale, not both")
    if given is not None:
        same_shape("grid", tuple(given.shape), shape)
        return given
    if scale is None:
        raise InputError("no pixel scale; give one in arcseconds")
    return Grid.regular(shape, pixel_scale(arcseconds(scale)))


def arcseconds(angle: Any) -> float:
    """A number of arcseconds, or an astropy quantity."""
    return float(angle.to_value("arcsec") if hasattr(angle, "unit") else angle)


def supersampling(rays: ArrayLike, shape: tuple[int, ...]) -> Any:
    counts = np.asarray(rays)
    # A map may leave pixels dark, with no ray.
    if not np.all((counts >= (0 if counts.ndim else 1)) & (counts % 1 == 0)):
        raise InputError("supersampling must be a whole number of rays, at least 1")
    return _spread("supersampling map", counts, shape).astype(int) if counts.ndim else int(counts)


def correlation(values: ArrayLike) -> Array:
    values = _floats(values)
    if values.ndim != 2 or values.size % 2 == 0 or not np.isfinite(values).all():
        raise InputError("the noise correlation must be a finite image with odd sides")
    if not np.isclose(values.flat[values.size // 2], 1):
        raise InputError("the noise correlation must be 1 in its middle pixel")
    return values


def _floats(values: ArrayLike) -> Array:
    """Native float64 in C order, with NaN under the mask of a masked array."""
    try:
        return np.array(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan), order="C")
    except (TypeError, ValueError):
        raise InputError(f"expected an array of numbers, not {type(values).__name__}") from None


def _spread(what: str, values: Array, shape: tuple[int, ...]) -> Array:
    if values.ndim:
        same_shape(what, values.shape, shape)
    return np.broadcast_to(values, shape)


def _sides(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape[::-1]))
