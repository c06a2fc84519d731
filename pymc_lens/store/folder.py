"""A result folder: who may write to it, and where an interrupted run carries on."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from pymc_lens.errors import InputError
from pymc_lens.store.checkpoints import Checkpoints
from pymc_lens.store.files import FORMAT_VERSION, PARTIAL, PathLike, read_json, write_json
from pymc_lens.store.fingerprint import fingerprint

RECORD = "pymc-lens.json"
_LOCK = ".pymc-lens.lock"


class ResultFolder:
    """Holds a folder for one run, inside a `with` block.

    `inputs` names everything that decides the result, as values that `fingerprint` takes. An
    empty or absent folder starts a run, and one with the same inputs continues it. Any other
    raises `InputError`, unless `overwrite`, which deletes only what earlier runs wrote there.
    The files in `protect`, which are those being read, are never deleted or replaced.
    """

    def __init__(
        self,
        path: PathLike,
        inputs: Mapping[str, Any],
        overwrite: bool = False,
        protect: Iterable[PathLike] = (),
    ) -> None:
        self.path = Path(path)
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        #: The exit status of a finished run, and None while there is work to do.
        self.status: int | None = None
        #: Whether an earlier run with these inputs is being continued, or had finished.
        self.resumed = False
        self._inputs = {name: fingerprint(value) for name, value in inputs.items()}
        self._overwrite = overwrite
        self._protected = {Path(file).resolve() for file in protect}
        self._files: list[str] = []
        self._lock = FileLock(self.path / _LOCK, blocking=False, thread_local=False)

    def __enter__(self) -> Self:
        try:
            self._refuse_foreign()
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise InputError(f"{self.path}: another run is writing to this folder") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot hold the result ({error.strerror})") from error
        try:
            self._take_over()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def file(self, name: str) -> Path:
        """The path for an output such as "figures/source.png", which is recorded as ours."""
        path = self._own(name)
        if name not in self._files:
            if path.exists() and not self._overwrite:
                raise InputError(f"{path}: was not written by pymc-lens; move it, or overwrite")
            self._files.append(name)
            self._record()
        return path

    def finish(self, status: int) -> None:
        """Mark the run as finished. Its checkpoints stay, so that it can be extended."""
        self._files = [name for name in self._files if self._own(name).exists()]
        self.status = status
        self._record()

    def reopen(self) -> None:
        """Mark a finished run as unfinished, before extending it."""
        self.status = None
        self._record()

    def _refuse_foreign(self) -> None:
        if self._overwrite or not self.path.exists() or (self.path / RECORD).exists():
            return
        names = sorted(entry.name for entry in self.path.iterdir() if entry.name[0] != ".")
        if names:
            raise InputError(
                f"{self.path}: already holds other files, such as {names[0]!r}; "
                "choose another folder, or pass --overwrite"
            )

    def _take_over(self) -> None:
        if (self.path / RECORD).exists():
            self._continue_or_clear()
        for directory in {self.path, *(self._own(name).parent for name in self._files)}:
            for partial in [*directory.glob(PARTIAL)]:
                partial.unlink()
        self.checkpoints.remove_partial()
        if not self.resumed:
            self.checkpoints.remove()
            self._record()

    def _continue_or_clear(self) -> None:
        try:
            record = read_json(self.path / RECORD)
        except InputError:
            if self._overwrite:
                return
            raise
        before, self._files = record.get("inputs", {}), record.get("files", [])
        paths = [self._own(name) for name in self._files]
        changed = [key for key in before | self._inputs if before.get(key) != self._inputs.get(key)]
        # A repeated command resumes even with --overwrite, or it would lose its own progress.
        if not changed and (record.get("status") is None or not self._overwrite):
            self.resumed = True
            self.status = record.get("status") if all(map(Path.exists, paths)) else None
        elif self._overwrite:
            # If the deletion is interrupted, what is left must match no inputs.
            write_json(self.path / RECORD, record | {"inputs": {}, "status": None})
            for path in paths:
                path.unlink(missing_ok=True)
            self._files = []
        else:
            raise InputError(
                f"{self.path}: holds a run with different inputs ({', '.join(changed)}); "
                "choose another folder, or pass --overwrite"
            )

    def _own(self, name: str) -> Path:
        path = self.path / name
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{self.path}: {name!r} lies outside this folder")
        if path.resolve() in self._protected:
            raise InputError(f"{path}: is an input, and would be replaced; choose another folder")
        return path

    def _record(self) -> None:
        record = {"status": self.status, "inputs": self._inputs, "files": self._files}
        write_json(self.path / RECORD, {"format_version": FORMAT_VERSION} | record)
