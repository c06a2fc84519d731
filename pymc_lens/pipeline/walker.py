"""One Markov chain of the automatic fit: NUTS with a dense metric, in turn with atom sweeps."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialFull

from pymc_lens.atoms.graph import Point, flat, moved
from pymc_lens.atoms.lattice import FLUX
from pymc_lens.atoms.step import AtomStep
from pymc_lens.atoms.tuning import FIRST_STRIDE, Centre, adapt_stride
from pymc_lens.numerics.arrays import Array

type Generator = np.random.Generator
#: What chains share, or what a block of draws leaves: arrays and plain values.
type State = dict[str, Any]

#: Cycles of one atom sweep and NUTS, in each stored draw.
CYCLES = 3
_ACCEPTANCE = 0.85


class Walker:
    """Holds a compiled model, and the tuning that all chains share."""

    root: Array  #: a square root of the metric's covariance

    def __init__(self, model: Any, point: Point, atom_names: list[str]) -> None:
        self.model, self.point, self.atom_names = model, point, atom_names
        self.smooth = [v for v in model.value_vars if v.name not in atom_names]
        self.names = [variable.name for variable in self.smooth]
        self._gradient = model.logp_dlogp_function(
            self.smooth, ravel_inputs=True, initial_point=point
        )
        self._gradient.trust_input = True
        self.shared: State = {}
        if atom_names:
            self.sampler = AtomStep(model=model, initial_point=point).sampler

    def adopt(self, shared: State) -> None:
        """Take on the fields of an atom `Centre`, or without atoms the metric's `root`."""
        if shared is self.shared:
            return
        if self.atom_names:
            self.centre = Centre(**shared)
            self.sampler.linearise(self.centre.point, self.centre.images)
            self.sampler.prepare(self.centre.occupancy)
        self.root = self.sampler.surrogate.root if self.atom_names else shared["root"]
        self.shared = shared

    def gradient(self, point: Point) -> tuple[float, Array]:
        self._gradient.set_extra_values(point)
        logp, slope = self._gradient(flat([point[name] for name in self.names]))
        return float(logp), slope.copy()

    def scatter(self, rng: Generator) -> State:
        """A start of a chain's own: atoms annealed afresh, and the rest drawn twice too wide."""
        point = self.sampler.anneal(self.point, rng) if self.atom_names else self.point
        jump = 2 * self.root @ rng.standard_normal(len(self.root))
        floor = self.gradient(point)[0] - 4 * len(jump)
        if not np.isfinite(floor):
            raise ValueError("the model is not finite at its best fit")
        # Along a curved valley a straight jump can land far up its side.
        while not self.gradient(moved(point, self.names, jump))[0] > floor:
            jump *= 0.7
        return {"point": moved(point, self.names, jump), "step_size": 0.3, "stride": FIRST_STRIDE}

    def run(self, state: State, draws: int, rng: Generator, age: int | None = None) -> State:
        """Carry a chain on, and return its new state with the draws and their statistics.

        Given its `age` in draws since the shared tuning changed, it tunes, and is not exact.
        """
        point, step_size, stride = state["point"], state["step_size"], state["stride"]
        points, rows, cycles = [], [], CYCLES if self.atom_names else 1
        for draw in range(draws):
            row = {"diverging": False, "n_steps": 0, "step_size": step_size}
            for cycle in range(cycles):
                if self.atom_names:
                    point, chance = self._sweep(point, stride, rng, tune=age is not None)
                    row |= {"atom_acceptance": chance, "n_atoms": self._count(point)}
                point, (stats,) = self._nuts(rng, step_size).step(point)
                row["diverging"] |= bool(stats["diverging"])
                row["n_steps"] += int(stats["tree_size"])
                if age is not None:
                    done = (age + draw) * cycles + cycle
                    error = stats["mean_tree_accept"] - _ACCEPTANCE
                    step_size = float(min(step_size * np.exp(2 * error / np.sqrt(done + 4)), 1.0))
                    stride = adapt_stride(stride, chance, done) if self.atom_names else stride
            row |= {"lp": stats["model_logp"], "acceptance_rate": stats["mean_tree_accept"]}
            points.append(point)
            rows.append(row)
        return {
            "state": {"point": point, "step_size": step_size, "stride": stride},
            "draws": {name: self._stack(name, points) for name in point},
            "stats": {name: np.array([row[name] for row in rows]) for name in rows[0]},
        }

    def _sweep(
        self, point: Point, stride: float, rng: Generator, tune: bool
    ) -> tuple[Point, float]:
        occupancy = self.centre.occupancy
        first = not occupancy.any()  # No chain has said yet where the atoms lie.
        occupancy = self.sampler.occupancy(point) if first and tune else occupancy
        return self.sampler.sweep(point, occupancy, stride, rng, climb=first and tune)

    def _stack(self, name: str, points: list[Point]) -> Array:
        draws = np.array([point[name] for point in points])
        if name not in self.atom_names:
            return draws
        # Single precision halves the file, and is far finer than any atom is known.
        return draws[:, : 1 + np.count_nonzero(draws[..., FLUX], axis=1).max()].astype(np.float32)

    def _nuts(self, rng: Generator, step_size: float) -> Any:
        # Given the atoms the posterior is near Gaussian, and a short path is enough.
        depth = (2 if step_size > 0.4 else 3 if step_size > 0.15 else 4) if self.atom_names else 7
        return pm.NUTS(
            self.smooth,
            model=self.model,
            logp_dlogp_func=self._gradient,
            initial_point=self.point,
            potential=QuadPotentialFull(self.root @ self.root.T, rng=rng.spawn(1)[0]),
            adapt_step_size=False,
            step_rand=lambda _, rng: step_size * rng.uniform(0.6, 1.2),
            max_treedepth=depth,
            early_max_treedepth=depth,
            rng=rng.spawn(1)[0],
        )

    def _count(self, point: Point) -> int:
        return sum(int(np.count_nonzero(point[name][:, FLUX])) for name in self.atom_names)
