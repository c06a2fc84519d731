"""A short digest of data and options, the same on every machine."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from pymc_lens.imaging.psf import PSF
from pymc_lens.numerics.grid import Grid


def fingerprint(*values: Any) -> str:
    """Digest arrays, PSFs, numbers, text and None, in lists, dictionaries and dataclasses.

    Values count, and their storage does not: byte order, precision and the order of a
    dictionary make no difference, and 1 equals 1.0. A path stands for its name alone.
    """
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(len(piece).to_bytes(8, "little") + piece)
    return digest.hexdigest()[:32]


def _pieces(value: Any) -> Iterator[bytes]:
    # PSFs, grids and sky positions are computed, so their last bits depend on the processor.
    # Rounding them lets a run resume on another node of a cluster.
    if isinstance(value, PSF):
        value = value.fine.round(8), value.oversampling
    elif isinstance(value, Grid):
        value = value.shape, value.matrix.round(7), value.origin.round(5)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        numbers = np.ma.filled(value.astype(float), np.nan)
        # One bit pattern for all NaNs, and one for both zeros.
        numbers = np.where(np.isnan(numbers), np.nan, numbers + 0.0)
        yield from (b"array", str(value.shape).encode(), numbers.astype("<f8").tobytes())
    elif isinstance(value, Mapping):
        yield b"mapping"
        yield from _pieces(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple):
        yield f"list of {len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, str | os.PathLike):
        yield from (b"text", os.fsencode(value))
    elif isinstance(value, Real):
        yield (f"{value:d}" if isinstance(value, Integral) else f"{value + 0.0:.11g}").encode()
    elif value is None:
        yield b"none"
    else:
        raise TypeError(f"cannot fingerprint a {type(value).__name__}")
