"""One Markov chain of the automatic fit: NUTS with a dense metric, in turn with atom sweeps."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialFull

from pymc_lens.atoms.graph import Point, flat, moved
from pymc_lens.atoms.lattice import FLUX
from pymc_lens.atoms.step import AtomStep
from pymc_lens.atoms.tuning import Settings, Tuning
from pymc_lens.numerics.arrays import Array
from pymc_lens.pipeline.recipe import Recipe

type Generator = np.random.Generator
#: What the pilot run learns, and what a block of draws leaves: arrays and plain values.
type State = dict[str, Any]

PILOT_CYCLES = 40
#: Cycles of NUTS and one atom sweep, in each stored draw.
CYCLES = 3
_ACCEPTANCE = 0.85


class Walker:
    """Holds the compiled model and the tuning that all chains share."""

    root: Array  #: a square root of the metric's covariance

    def __init__(self, recipe: Recipe, point: Point) -> None:
        self.recipe, self.point, self.tuned = recipe, point, {}
        self.model = recipe.model()
        self.smooth = [v for v in self.model.value_vars if v.name not in recipe.atom_names]
        self.names = [variable.name for variable in self.smooth]
        self.gradient = self.model.logp_dlogp_function(
            self.smooth, ravel_inputs=True, initial_point=point
        )
        self.gradient.trust_input = True
        self.gradient.set_extra_values(point)
        if recipe.atoms:
            self.sampler = AtomStep(model=self.model, initial_point=point).sampler

    def __reduce__(self) -> tuple:
        return _rebuild, (self.recipe, self.point, self.tuned)

    def pilot(self, images: list[Array], rng: Generator, advance: Callable) -> State:
        """Grow the atoms from the Sersic source's `images`, and tune their sampler."""
        tuning = Tuning(self.sampler, PILOT_CYCLES, first=8)
        point, step_size = tuning.start(self.point, images, rng), 0.4
        for cycle in range(PILOT_CYCLES):
            self.root = self.sampler.surrogate.root
            point, stats = self._nuts(rng, step_size).step(point)
            step_size = _adapt(step_size, stats[0], cycle)
            point, _ = tuning.advance(point, 1, True, rng)
            advance(note=f"{self._count(point)} atoms")
        assert tuning.settings is not None
        self.root, self.settings = self.sampler.surrogate.root, tuning.settings
        self.tuned = {"settings": asdict(tuning.settings), "step_size": step_size}
        return self.tuned

    def adopt(self, tuned: State) -> None:
        """Take over the result of `pilot`, or a `root` and `step_size` for a Sersic source."""
        if "settings" not in tuned:
            self.root = tuned["root"]
        elif tuned is not self.tuned:
            self.settings = Settings(**tuned["settings"])
            self.sampler.linearise(self.settings.point, self.settings.images)
            self.root = self.sampler.surrogate.root
        self.tuned = tuned

    def scatter(self, rng: Generator) -> State:
        """A start of a chain's own: atoms grown afresh, and the rest drawn twice too wide."""
        point = self.point
        if self.recipe.atoms:
            empty = {name: np.zeros_like(point[name]) for name in self.recipe.atom_names}
            point = self.sampler.anneal(self.settings.point | empty, rng)
        self.gradient.set_extra_values(point)
        logp, jump = self._logp(point), 2 * self.root @ rng.standard_normal(len(self.root))
        # Along a curved valley a straight jump can land far above the floor.
        while not self._logp(moved(point, self.names, jump)) > logp - 4 * len(jump):
            jump *= 0.7
        return {"point": moved(point, self.names, jump), "step_size": self.tuned["step_size"]}

    def run(self, state: State, draws: int, tune: bool, rng: Generator) -> State:
        """Carry a chain on, and return its new state with the draws and their statistics."""
        point, step_size = state["point"], state["step_size"]
        points, rows, cycles = [], [], CYCLES if self.recipe.atoms else 1
        for draw in range(draws):
            row = {"diverging": False, "n_steps": 0, "step_size": step_size}
            for cycle in range(cycles):
                if self.recipe.atoms:
                    plan = (self.settings.occupancy, self.settings.stride)
                    climb = tune and draw < draws // 3
                    point, row["atom_acceptance"] = self.sampler.sweep(point, *plan, rng, climb)
                    row["n_atoms"] = self._count(point)
                point, (stats,) = self._nuts(rng, step_size).step(point)
                row["diverging"] |= bool(stats["diverging"])
                row["n_steps"] += int(stats["tree_size"])
                step_size = _adapt(step_size, stats, draw * cycles + cycle) if tune else step_size
            row |= {"lp": stats["model_logp"], "acceptance_rate": stats["mean_tree_accept"]}
            points.append(point)
            rows.append(row)
        return {
            "point": point,
            "step_size": step_size,
            "draws": {name: self._stack(name, points) for name in point},
            "stats": {name: np.array([row[name] for row in rows]) for name in rows[0]},
        }

    def _stack(self, name: str, points: list[Point]) -> Array:
        draws = np.array([point[name] for point in points])
        if name not in self.recipe.atom_names:
            return draws
        # Single precision halves the file, and is far finer than any atom is known.
        return draws[:, : 1 + np.count_nonzero(draws[..., FLUX], axis=1).max()].astype(np.float32)

    def _nuts(self, rng: Generator, step_size: float) -> Any:
        # Given the atoms the posterior is near Gaussian, and seven steps cross it.
        depth = 3 if self.recipe.atoms else 7
        return pm.NUTS(
            self.smooth,
            model=self.model,
            logp_dlogp_func=self.gradient,
            initial_point=self.point,
            potential=QuadPotentialFull(self.root @ self.root.T, rng=rng.spawn(1)[0]),
            adapt_step_size=False,
            step_rand=lambda _, rng: step_size * rng.uniform(0.6, 1.2),
            max_treedepth=depth,
            early_max_treedepth=depth,
            rng=rng.spawn(1)[0],
        )

    def _logp(self, point: Point) -> float:
        return float(self.gradient(flat([point[name] for name in self.names]))[0])

    def _count(self, point: Point) -> int:
        return sum(int(np.count_nonzero(point[name][:, FLUX])) for name in self.recipe.atom_names)


def _adapt(step_size: float, stats: dict, age: int) -> float:
    error = stats["mean_tree_accept"] - _ACCEPTANCE
    return float(min(step_size * np.exp(error * 2 / np.sqrt(age + 4)), 1.0))


def _rebuild(recipe: Recipe, point: Point, tuned: State) -> Walker:
    """For workers that are spawned: compiled code comes from the cache on disk."""
    walker = Walker(recipe, point)
    walker.adopt(tuned)
    return walker
