"""Worker processes that share one large object, and do not outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

#: Forked workers share compiled code and large arrays, but only Linux forks safely.
FORKS = sys.platform == "linux"
_shared: Any = None


@contextmanager
def workers(cores: int, shared: Any = None) -> Iterator[Callable[..., Future]]:
    """Yield `submit(function, *arguments)`, which runs `function(shared, *arguments)`.

    With no cores to spare it runs at once, in this process.
    """
    if cores == 0 or multiprocessing.current_process().daemon:
        yield lambda function, *arguments: _done(function(shared, *arguments))
        return
    context = multiprocessing.get_context("fork" if FORKS else "spawn")
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(cores, context, _start, (shared,)) as pool:
        try:
            yield lambda function, *arguments: pool.submit(_call, function, *arguments)
        except BaseException:
            for child in set(multiprocessing.active_children()) - others:
                child.terminate()
            raise


def _done(result: Any) -> Future:
    future: Future = Future()
    future.set_result(result)
    return future


def _start(shared: Any) -> None:
    global _shared
    _shared = shared
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """An orphan would hold the result folder's lock, and stop the fit from resuming."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _call(function: Callable, *arguments: Any) -> Any:
    return function(_shared, *arguments)
