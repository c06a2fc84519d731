"""Four chains in checkpointed blocks, until they converge or the budget is spent.

Every block has its own seed, and convergence is checked at fixed counts. So neither the number of
cores nor an interruption changes the draws.
"""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

import numpy as np
import xarray as xr

from pymc_lens.atoms.graph import Point, flat
from pymc_lens.numerics.arrays import Array
from pymc_lens.pipeline.draws import Draws, source_summaries, watched
from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.recipe import Recipe
from pymc_lens.pipeline.source_plan import sersic_image
from pymc_lens.pipeline.start import Start
from pymc_lens.pipeline.walker import PILOT_CYCLES, State, Walker
from pymc_lens.pipeline.workers import workers
from pymc_lens.progress import progress_bar
from pymc_lens.results.convergence import MIN_CHAINS, verdict
from pymc_lens.store.checkpoints import Checkpoints

BLOCK = 10  #: draws between checkpoints
_CHECK = 5  #: blocks between checks of convergence
_WARM_UP = {"atoms": 2, "sersic": 12}  #: blocks


def first_point(recipe: Recipe, start: Start) -> Point:
    values = {name: np.zeros(np.shape(p.centre)) for name, p in recipe.scene.priors.items()}
    pairs = zip(recipe.atom_names, recipe.plans, strict=False)
    empty = {name: np.zeros((plan.capacity, 4)) for name, plan in pairs}
    return recipe.variables.to_point(values | start.values) | empty


def tune(walker: Walker, start: Start, seed: int, saved: Checkpoints, progress: bool) -> None:
    """Give the walker its shared tuning."""
    recipe = walker.recipe
    if not recipe.atoms:
        walker.adopt({"root": _laplace_root(walker, start), "step_size": 0.2})
        return
    with progress_bar("Growing the source", PILOT_CYCLES, progress) as advance:
        if (tuned := saved.load("pilot")) is None:
            images = [sersic_image(start, b, plan.lattice) for b, plan in enumerate(recipe.plans)]
            tuned = walker.pilot(images, np.random.default_rng([seed, 0]), advance)
            saved.save("pilot", tuned)
        walker.adopt(tuned)


def _laplace_root(walker: Walker, start: Start) -> Array:
    """The start's covariance, carried into the space that is sampled."""
    priors, variables = start.scene.priors, walker.recipe.variables
    sizes = np.cumsum([start.values[name].size for name in start.names])[:-1]

    def point(shift: Array) -> Array:
        values = dict(walker.recipe.variables.from_point(walker.point))
        for name, part in zip(start.names, np.split(shift, sizes), strict=True):
            standard = priors[name].standardise(start.values[name])
            values[name] = priors[name].value(standard + part.reshape(np.shape(standard)))
        found = variables.to_point(values)
        return flat([found[name] for name in walker.names])

    origin = point(np.zeros(len(start.covariance)))
    columns = [
        (point(1e-4 * column) - origin) / 1e-4 for column in np.linalg.cholesky(start.covariance).T
    ]
    root = np.transpose(columns)
    # What the start did not fit, such as dust, begins at the width of its prior.
    widths = {
        variables.point_name(n): p.width + 0 * np.asarray(p.centre)
        for n, p in variables.priors.items()
    }
    unfitted = flat([widths[name] for name in walker.names]) * ~root.any(axis=1)
    return np.linalg.cholesky(root @ root.T + np.diag(unfitted**2))


def _block(walker: Walker, state: State | None, seed: list[int], tune: bool) -> State:
    rng, recipe = np.random.default_rng(seed), walker.recipe
    state = state or walker.scatter(rng)
    block = walker.run(state, BLOCK, tune, rng)
    return block | {"source": source_summaries(recipe, block["draws"])}


def sample(
    walker: Walker, options: Options, saved: Checkpoints, cores: int, progress: bool
) -> xr.DataTree:
    warm, last = _WARM_UP[options.source], -(-options.max_draws // BLOCK)
    chains: list[list[State]] = [[] for _ in range(MIN_CHAINS)]
    goal, note = 0, "warming up"

    def extend(submit: Callable, advance: Callable) -> None:
        """Bring every chain to `goal` blocks after its warm-up, the one furthest behind first."""
        running: dict[Future, int] = {}
        while True:
            idle = [c for c in range(MIN_CHAINS) if c not in running.values()]
            idle = sorted((len(chains[c]), c) for c in idle if len(chains[c]) < warm + goal)
            if idle and len(running) < cores:
                index, c = idle[0]
                if (block := saved.load(f"chain{c}-block{index}")) is not None:
                    chains[c].append(block)
                    advance(note=note)
                    continue
                state = {k: chains[c][-1][k] for k in ("point", "step_size")} if index else None
                seed = [options.seed, 1 + c, index]
                running[submit(_block, state, seed, index < warm)] = c
            elif running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    c = running.pop(future)
                    saved.save(f"chain{c}-block{len(chains[c])}", future.result())
                    chains[c].append(future.result())
                    advance(note=note)
            else:
                return

    with (
        workers(min(cores, MIN_CHAINS) if cores > 1 else 0, walker) as submit,
        progress_bar("Sampling", MIN_CHAINS * (warm + last), progress) as advance,
    ):
        while goal < last:
            goal = min(goal + _CHECK, last)
            extend(submit, advance)
            draws = Draws(walker.recipe, [blocks[warm:] for blocks in chains])
            trace = draws.trace(atoms=False)
            found = verdict(trace, watched(trace), options.ess)
            note = f"ESS {found.ess_bulk:.0f} of {options.ess:.0f}, R-hat {found.r_hat or 1:.3f}"
            advance(0, note)
            if found.enough:
                break
    return draws.trace(atoms=True)
