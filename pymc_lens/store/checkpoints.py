"""Named states of arrays and JSON, stored exactly and without pickle."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pymc_lens.errors import InputError
from pymc_lens.store.files import PARTIAL, PathLike, write_bytes

_SUFFIX = ".state.npz"
_ARRAY = "__array__"


def save_state(path: PathLike, state: Any) -> None:
    """Store nested dictionaries and lists of arrays, numbers, text and None.

    A generator's `bit_generator.state` fits. Tuples come back as lists, and keys as text.
    """
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"cannot store a {type(value).__name__}")
        key = f"array_{len(arrays)}"
        arrays[key] = value
        return {_ARRAY: key}

    outline = np.frombuffer(json.dumps(state, default=set_aside).encode(), np.uint8)
    content = io.BytesIO()
    np.savez_compressed(content, outline=outline, allow_pickle=False, **arrays)
    write_bytes(path, content.getbuffer())


def load_state(path: PathLike) -> Any:
    try:
        with np.load(io.BytesIO(Path(path).read_bytes()), allow_pickle=False) as stored:
            return json.loads(
                stored["outline"].tobytes(),
                object_hook=lambda item: stored[item[_ARRAY]] if _ARRAY in item else item,
            )
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read ({error})") from error


@dataclass(frozen=True)
class Checkpoints:
    """A directory of states. Worker processes can take a copy, and save under their own names."""

    directory: Path

    def save(self, name: str, state: Any) -> None:
        save_state(self._path(name), state)

    def load(self, name: str) -> Any:
        """The state last saved under this name, or None."""
        return load_state(self._path(name)) if name in self else None

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def remove(self, pattern: str = "*") -> None:
        """Delete the states whose names match a glob pattern."""
        for path in [*self.directory.glob(pattern + _SUFFIX)]:
            path.unlink()

    def remove_partial(self) -> None:
        for path in [*self.directory.glob(PARTIAL)]:
            path.unlink()

    def _path(self, name: str) -> Path:
        return self.directory / (name + _SUFFIX)
