"""A short digest of data and options, the same on every machine."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


def fingerprint(*values: Any) -> str:
    """Digest arrays, numbers, text and None, and lists, dictionaries and dataclasses of them.

    Values count, and their storage does not: byte order, precision and the order of a
    dictionary make no difference, and 1 equals 1.0. A path stands for its name alone.
    """
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(len(piece).to_bytes(8, "little") + piece)
    return digest.hexdigest()[:32]


def _pieces(value: Any) -> Iterator[bytes]:
    if dataclasses.is_dataclass(value):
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
        whole = isinstance(value, Integral) or float(value).is_integer()
        yield repr(int(value) if whole else float(value)).encode()  # type: ignore[call-overload]
    elif value is None:
        yield b"none"
    else:
        raise TypeError(f"cannot fingerprint a {type(value).__name__}")
