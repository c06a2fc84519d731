"""Fit a table of lenses on a Dask cluster."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pymc_lens.errors import InputError
from pymc_lens.pipeline.batch_catalogue import Outcome, write_catalogue
from pymc_lens.pipeline.batch_table import Job, read_jobs
from pymc_lens.progress import progress_bar
from pymc_lens.store.files import PathLike, plain
from pymc_lens.store.folder import RECORD, ResultFolder

_BYTES_A_FIT = 2 * 2**30
# PyTensor's compiler is not safe in threads, and a user's workers may have several.
_ONE_FIT_A_PROCESS = threading.Lock()


@dataclass(frozen=True)
class Batch:
    """The outcome of each row, in the table's order."""

    path: Path
    outcomes: tuple[Outcome, ...]

    @property
    def status(self) -> int:
        """0 if every fit can be trusted, and 3 otherwise."""
        return 3 if any(outcome.status for outcome in self.outcomes) else 0


def run_batch(
    table: PathLike,
    out: PathLike,
    scheduler: Any = None,
    workers: int | None = None,
    *,
    overwrite: bool = False,
    progress: bool = True,
    fit: Callable | None = None,
    **defaults: Any,
) -> Batch:
    """Fit one lens a row, each in its own folder under `out`, and write a catalogue.

    Parameters
    ----------
    scheduler
        The address of a Dask scheduler, or a cluster, whose workers see the same files.
    workers
        Without a scheduler, how many processes to start: by default one a core, as memory allows.
    overwrite
        Fit again the lenses that are finished, or whose inputs have changed.
    fit
        A function to call in place of `pymc_lens.fit`, with the same arguments and result.
    defaults
        Options of a fit, for the rows that leave them empty.
    """
    if find_spec("distributed") is None:
        raise InputError("batches need Dask: install pymc-lens with its 'batch' extra")
    if workers is not None and (scheduler is not None or workers < 1):
        raise InputError("workers must be at least 1, and cannot be set along with a scheduler")
    jobs = read_jobs(Path(table), defaults)
    done = {job.folder: Outcome(job.name, job.folder, 2, job.error) for job in jobs if job.error}
    ready = [job for job in jobs if not job.error]
    with ResultFolder(Path(out).absolute(), {"command": "batch"}, overwrite, [table]) as folder:
        for name in ("catalogue.csv", "index.html"):
            folder.file(name)  # refuses now, if it would at the end
        folder.reopen()
        if ready:
            with (
                _connect(scheduler, workers, len(ready)) as client,
                progress_bar("Lenses", len(ready), progress) as advance,
            ):
                for outcome in _spread(client, ready, folder.path, overwrite, fit or _fit):
                    done[outcome.folder] = outcome
                    advance(note=f"{sum(o.status != 0 for o in done.values())} not ok")
        batch = Batch(folder.path, tuple(done[job.folder] for job in jobs))
        write_catalogue(folder, batch.outcomes)
        folder.finish(batch.status)
    return batch


@contextmanager
def _connect(scheduler: Any, workers: int | None, jobs: int) -> Iterator[Any]:
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT

    with ExitStack() as stack:
        if scheduler is None:
            cluster = LocalCluster(
                n_workers=min(
                    jobs, workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // _BYTES_A_FIT))
                ),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=0,  # near a limit Dask pauses a worker, and a fit has nothing to spill
                silence_logs=logging.ERROR,
            )
            scheduler = stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"{scheduler}: no Dask scheduler answers there") from error
        yield client


def _spread(client: Any, jobs: Sequence[Job], *common: Any) -> Iterator[Outcome]:
    """Outcomes as they arrive. Dask itself moves a dead worker's jobs, a few times at most."""
    from distributed import KilledWorker, as_completed

    pending = {client.submit(_fit_one, job, *common, pure=False): job for job in jobs}
    suspects = []
    for future in as_completed(pending, loop=client.loop):
        job = pending.pop(future)
        try:
            outcome = future.result()
        except KilledWorker:
            suspects.append(job)
            continue
        except Exception as error:
            outcome = _crash(job, error)
        future.release()
        yield outcome
    for job in suspects:
        if len(suspects) > 1:  # It may only have been waiting behind the job at fault.
            yield from _spread(client, [job], *common)
        else:
            message = "its worker died each time it ran, perhaps for lack of memory"
            yield Outcome(job.name, job.folder, 1, message)


def _fit_one(job: Job, out: Path, overwrite: bool, fit: Callable) -> Outcome:
    keywords = job.keywords | {"out": out / job.folder, "overwrite": overwrite}
    try:
        if not (out / RECORD).exists():
            raise InputError(f"{out}: the worker cannot see this folder; use a shared file system")
        with _ONE_FIT_A_PROCESS:
            result = fit(keywords.pop("image"), cores=1, progress=False, **keywords)
    except InputError as error:
        return Outcome(job.name, job.folder, 2, str(error))
    except Exception as error:
        return _crash(job, error)
    summary = plain(result.summary)
    notes = dict.fromkeys([*summary.get("problems", []), *summary.get("warnings", [])])
    return Outcome(job.name, job.folder, result.status, " ".join(notes), summary)


def _fit(image: str, **keywords: Any) -> Any:
    from pymc_lens.pipeline.fit import fit  # only workers need PyMC

    return fit(image, **keywords)


def _crash(job: Job, error: Exception) -> Outcome:
    message = f"{type(error).__name__}: {error}".splitlines()[0]
    lines = traceback.format_exception(error)
    return Outcome(job.name, job.folder, 1, message, traceback="".join(lines))
