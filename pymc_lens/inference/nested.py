"""Nested sampling of any small PyMC model, by dynesty."""

import pickle
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle
import dynesty
import numpy as np
import pymc as pm
import xarray as xr
from threadpoolctl import threadpool_limits

from pymc_lens.errors import InputError
from pymc_lens.inference.cube import Cube
from pymc_lens.inference.terms import describe_data, has_evidence
from pymc_lens.inference.walk import Walk
from pymc_lens.numerics.arrays import Array
from pymc_lens.progress import progress_bar
from pymc_lens.store.files import PathLike, write_bytes

_HEADER = b"pymc-lens nested sampling 1\n"
_REMAINING = 0.05  # Stop when the live points can add no more than this to the log-evidence.
_SAVE_SECONDS = 30
# Compiled likelihoods by key, so that tasks and checkpoints carry only the key.
_FUNCTIONS: dict[str, Callable] = {}


class Vetoed(InputError):
    """No point with any posterior weight passed the model's vetoes."""


def sample_nested(
    model: Any = None,
    *,
    live_points: int = 500,
    draws: int = 2000,
    walks: int | None = None,
    periodic: Iterable[str] = (),
    cores: int = 1,
    checkpoint: PathLike | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Sample a model, by default the one in context, and measure its evidence.

    The trace has one chain of equally weighted draws, and the attributes `log_evidence`,
    `log_evidence_sd` and `effective_draws`. Every potential counts as likelihood.

    Parameters
    ----------
    live_points
        The evidence's error falls as the square root of this.
    walks
        Random steps to each new point; by default 20, and 4 more for each dimension.
    periodic
        Names of free variables whose prior's two ends meet, such as angles.
    cores
        Processes to share the walks. The draws depend on this as well as on the seed.
    checkpoint
        A file to save the run in, and to resume from. It is a pickle: use only your own.
    """
    model = pm.modelcontext(model)
    cube = Cube(model)
    if live_points <= 2 * cube.size or draws < 1 or cores < 1:
        raise InputError(f"need over {2 * cube.size} live points, and at least one draw and core")
    running, resampling = np.random.default_rng(seed).spawn(2)
    walks, wrapped = walks or 20 + 4 * cube.size, cube.indices(periodic)
    settings = (cube.slices, live_points, walks, wrapped, cores, seed)
    with _likelihood(cube.function, cores) as (likelihood, pool), threadpool_limits(1):
        if checkpoint is not None and Path(checkpoint).exists():
            sampler = _restore(Path(checkpoint), settings, likelihood, pool)
        else:
            sampler = _start(likelihood, cube.size, live_points, walks, wrapped, running, pool)
        _run(sampler, checkpoint, settings, progress)
    results = sampler.results
    chosen, weights = _resample(cube, results, draws, resampling, progress)

    points = {index: cube.point(results.samples[index]) for index in set(chosen)}
    posterior = {name: np.array([[points[i][name] for i in chosen]]) for name in points[chosen[0]]}
    effective = float(weights.sum() ** 2 / (weights**2).sum())
    attrs = describe_data(model) | {"effective_draws": effective, "inference_library": "dynesty"}
    if has_evidence(model):
        kept = min(weights.sum(), 1.0)
        attrs["log_evidence"] = float(results.logz[-1] + np.log(kept))
        attrs["log_evidence_sd"] = float(np.sqrt(results.logzerr[-1] ** 2 + (1 - kept) / effective))
    stats = {"log_likelihood": results.logl[None, chosen]}
    groups = {"posterior": _dataset(model, posterior), "sample_stats": _dataset(model, stats)}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def _evaluate(key: str, unit: Array) -> float:
    value = float(_FUNCTIONS[key](unit)[0])
    return value if value == value else -np.inf


def _install(key: str, pickled: bytes) -> None:
    threadpool_limits(1)
    if key not in _FUNCTIONS:
        _FUNCTIONS[key] = pickle.loads(pickled)


@contextmanager
def _likelihood(function: Callable, cores: int) -> Iterator[tuple[Callable, Any]]:
    key = uuid.uuid4().hex
    _FUNCTIONS[key] = function
    try:
        if cores == 1:
            yield partial(_evaluate, key), None
            return
        arguments = key, cloudpickle.dumps(function)
        with ProcessPoolExecutor(cores, initializer=_install, initargs=arguments) as workers:
            # One walk is too little work to be worth a message.
            pool = SimpleNamespace(map=partial(workers.map, chunksize=8), size=8 * cores)
            yield partial(_evaluate, key), pool
    finally:
        del _FUNCTIONS[key]


def _start(
    likelihood: Callable, size: int, live: int, walks: int, periodic: list, rng: Any, pool: Any
) -> Any:
    if not any(np.isfinite(likelihood(rng.random(size))) for _ in range(100 * live)):
        raise InputError("the likelihood is zero or NaN all over the prior")
    return dynesty.NestedSampler(
        likelihood,
        np.asarray,
        size,
        nlive=live,
        sample=Walk(walks=walks, facc=0.35),
        periodic=periodic or None,
        update_interval=walks * live // 2,
        bootstrap=0,
        rstate=rng,
        pool=pool,
    )


def _run(sampler: Any, checkpoint: PathLike | None, settings: tuple, progress: bool) -> None:
    def save() -> float:
        if checkpoint is not None:
            write_bytes(checkpoint, _HEADER + pickle.dumps((settings, sampler)))
        return time.monotonic()

    saved = save()
    with progress_bar("Nested sampling", None, progress) as advance:
        for step in sampler.sample(dlogz=_REMAINING, save_bounds=False, resume=sampler.it > 1):
            if sampler.it % 200 == 0:
                advance(200, f"ln Z could still grow by {step.delta_logz:.3g}")
            if time.monotonic() - saved > _SAVE_SECONDS:
                saved = save()
    save()
    for _ in sampler.add_live_points():
        pass


def _restore(path: Path, settings: tuple, likelihood: Callable, pool: Any) -> Any:
    content = path.read_bytes()
    if not content.startswith(_HEADER):
        raise InputError(f"{path}: is not a checkpoint of nested sampling; choose another file")
    before, sampler = pickle.loads(content.removeprefix(_HEADER))
    if before != settings or not np.allclose(
        [max(likelihood(unit), -1e300) for unit in sampler.live_u], sampler.live_logl, rtol=1e-9
    ):
        raise InputError(f"{path}: was saved with another model, other data or other options")
    sampler.loglikelihood.loglikelihood = likelihood
    sampler.pool, sampler.mapper = pool, pool.map if pool else map
    return sampler


def _resample(
    cube: Cube, results: Any, draws: int, rng: Any, progress: bool
) -> tuple[Array, Array]:
    """Indices of equally weighted draws, and the weights that the vetoes leave."""
    weights = results.importance_weights()
    checked = np.zeros(len(weights), bool)
    with progress_bar("Checking draws", None, progress) as advance:
        while weights.any():
            ticks = (rng.random() + np.arange(draws)) / draws
            chosen = np.searchsorted(np.cumsum(weights) / weights.sum(), ticks)
            for count, index in enumerate(np.unique(chosen[~checked[chosen]])):
                weights[index] *= cube.allows(results.samples[index])
                if count % 100 == 0:
                    advance(100)
            checked[chosen] = True
            if weights[chosen].all():
                return rng.permutation(chosen), weights
    raise Vetoed("every lens that fits the positions predicts another bright image")


def _dataset(model: Any, values: dict[str, Array]) -> xr.Dataset:
    variables = {}
    for name, draws in values.items():
        named = model.named_vars_to_dims.get(name) or [None] * (draws.ndim - 2)
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(named)]
        variables[name] = (("chain", "draw", *dims), draws)
    dataset = xr.Dataset(variables)
    ticks = {dim: model.coords.get(dim) or range(size) for dim, size in dataset.sizes.items()}
    return dataset.assign_coords({dim: list(labels) for dim, labels in ticks.items()})
