"""Files that are either whole or absent, and strict JSON."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pymc_lens.errors import InputError

#: Raised whenever older versions could misread a result.
FORMAT_VERSION = 1

#: What a write that was killed half way leaves behind.
PARTIAL = ".pymc-lens-*.partial"

type PathLike = str | os.PathLike[str]


def write_bytes(path: PathLike, content: bytes | memoryview) -> None:
    """Replace a file in one step. If the write fails, what was there stays."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL.replace("*", uuid.uuid4().hex))
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: PathLike, content: Any) -> None:
    """Arrays become lists, and NaN and infinities, which JSON lacks, become null."""
    write_text(path, json.dumps(plain(content), indent=2, allow_nan=False) + "\n")


def read_json(path: PathLike) -> dict[str, Any]:
    """A JSON object, unless its `format_version` is newer than ours."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not JSON ({error})") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a JSON object")
    check_version(path, content)
    return content


def check_version(path: PathLike, header: Mapping) -> None:
    version = header.get("format_version", FORMAT_VERSION)
    if version not in range(FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: has format version {version}, and this pymc-lens reads up to "
            f"{FORMAT_VERSION}; upgrade pymc-lens"
        )


def plain(value: Any) -> Any:
    """The same content in JSON's own types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
