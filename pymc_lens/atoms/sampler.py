"""Sweeps of atom moves under the surrogate, each corrected against the model itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_lens.atoms.graph import ModelGraph, Point, flat, moved
from pymc_lens.atoms.patch import EXPECTED, Patch
from pymc_lens.atoms.prior import AtomPrior
from pymc_lens.atoms.surrogate import Surrogate
from pymc_lens.atoms.windows import Window, tile, visit, window
from pymc_lens.numerics.arrays import Array

type Generator = np.random.Generator

_SHORT = 10  # Moves
_SELDOM = 0.02  # Windows visited less often than this are not worth their memory.


class CapacityError(RuntimeError):
    """The atoms filled their table."""


@dataclass
class _State:
    atoms: list[Array]
    counts: list[int]
    image: Array
    projection: Array

    def copy(self) -> "_State":
        atoms = [table.copy() for table in self.atoms]
        return _State(atoms, list(self.counts), self.image.copy(), self.projection.copy())


class AtomSampler:
    """The moves of all the atom sources of a model."""

    surrogate: Surrogate

    def __init__(self, graph: ModelGraph, priors: dict[str, AtomPrior]) -> None:
        self.graph, self.names, self.priors = graph, list(priors), list(priors.values())
        self.lattices = [prior.lattice for prior in self.priors]
        self.windows: list[Window] = []
        self._wholes: list[Window] = []
        first = 0
        for s, lattice in enumerate(self.lattices):
            self.windows += tile(lattice, s, first)
            box = np.array([0, 0, lattice.pixels, lattice.pixels])
            self._wholes.append(window(lattice, s, first, box, range(lattice.levels), 0.0))
            first += self._wholes[-1].nodes.size
        self.windows = [w for w in self.windows if w.mass(self.priors[w.source].where) > 0]
        self._masses = np.array([w.mass(self.priors[w.source].where) for w in self.windows])
        self._busy: set[Window] = set()
        self._shares = np.array([w.share for w in self.windows])
        self._scratch = (np.zeros(16, np.int64), np.zeros(16), np.zeros((2, 4)))

    def images(self, point: Point) -> list[Array]:
        return [lat.image(point[name]) for lat, name in zip(self.lattices, self.names, strict=True)]

    def linearise(self, point: Point, images: Sequence[Array]) -> None:
        """Build the surrogate around these values and source images."""
        self.__dict__.pop("surrogate", None)  # Free the old one first: both are large.
        self.surrogate = Surrogate(self.graph, self.lattices, point, images)

    def occupancy(self, point: Point) -> Array:
        """For each window, its atoms at the finest level and in all."""
        pairs = zip(self.lattices, self.names, strict=True)
        atoms = [a[:n] for a, n in (lattice.from_table(point[name]) for lattice, name in pairs)]
        return np.array([w.occupancy(atoms[w.source]) for w in self.windows], float)

    def anneal(self, point: Point, rng: Generator, sweeps: int = 24) -> Point:
        """Cool the atoms onto the surrogate alone. This is a start, and no exact transition."""
        state = self._state(point, rng)
        form = self.surrogate.form
        top = max(
            float(np.max(np.abs(form.linear[whole.nodes])) * prior.faint.min())
            for whole, prior in zip(self._wholes, self.priors, strict=True)
        )
        cooling = np.geomspace(max(top, 1.0), 1.0, sweeps - sweeps // 4)
        for heat in [*cooling, *np.ones(sweeps // 4)]:
            occupancy, laws = self.occupancy(self._point(point, state)), self._laws(state, rng)
            # Drawn from a nearly empty source, the expected numbers would keep it nearly empty.
            for law, prior in zip(laws, self.priors, strict=True):
                law[:, EXPECTED] = np.maximum(law[:, EXPECTED], prior.count)
            chosen, moves = self._plan(occupancy, rng)
            for w in chosen:
                self._visit(self.windows[w], state, laws, moves[w], heat, rng)
        point = self._point(point, state)
        now = flat([point[name] for name in self.graph.carried])
        change = self.surrogate.carried_mean(state.projection) - now
        # Far from the posterior the linear shift can overshoot.
        trials = [moved(point, self.graph.carried, part * change) for part in (0.0, 0.3, 1.0)]
        return max(trials, key=self.graph.logp)

    def sweep(
        self, point: Point, occupancy: Array, stride: float, rng: Generator, climb: bool = False
    ) -> tuple[Point, float]:
        """Visit the windows once, and return the new point and the mean acceptance.

        `occupancy` says where to spend moves, and `stride` how many atoms' worth of windows lie
        between corrections. Neither may depend on the point. `climb` also accepts any clear gain,
        which is not exact and serves only early tuning.
        """
        state, logp = self._state(point, rng), self.graph.logp(point)
        chosen, moves = self._plan(occupancy, rng)
        load = 0.2 + occupancy[:, 1]
        moves = 1 + moves * np.minimum(1.0, stride / load) ** 2
        marks = np.floor(np.cumsum(np.minimum(load[chosen], stride)) / stride - 1e-9)
        groups = [(group, moves) for group in np.split(chosen, np.flatnonzero(np.diff(marks)) + 1)]
        # Where the model has heavier tails than the surrogate, only a short move gets back out.
        groups.append((chosen[:1], np.full(len(moves), _SHORT)))
        laws, chances = self._laws(state, rng), []
        for group, lengths in groups:
            trial, gain = state.copy(), 0.0
            # In random order, the group's moves are reversible under the surrogate.
            for w in rng.permutation(group):
                gain += self._visit(self.windows[w], trial, laws, lengths[w], 1.0, rng)
            shift = self.surrogate.root @ (state.projection - trial.projection)
            proposal = moved(self._point(point, trial), self.graph.carried, shift)
            new = self.graph.logp(proposal)
            chances.append(np.exp(min(new - logp - gain, 0.0)) if np.isfinite(new) else 0.0)
            if rng.random() < chances[-1] or (climb and new - logp > max(5.0, gain / 3)):
                point, state, logp = proposal, trial, new
        return point, float(np.mean(chances[:-1]))

    def _chances(self, occupancy: Array) -> Array:
        """Of each window's being visited in a sweep."""
        interest = 0.003 + 10 * self._masses + occupancy @ [0.5, 0.02]
        chance = self._shares * np.minimum(interest, 1.0)
        return chance / chance.max()

    def prepare(self, occupancy: Array) -> None:
        """Build what the busy windows need now, so that forked processes share it."""
        for w in np.flatnonzero(self._chances(occupancy) > _SELDOM):
            self.surrogate.gram(self.windows[w], keep=True)

    def _plan(self, occupancy: Array, rng: Generator) -> tuple[Array, Array]:
        """The windows of one sweep in random order, and the moves that each window gets."""
        chance = self._chances(occupancy)
        chosen = np.flatnonzero(rng.random(len(chance)) < chance)
        self._busy = {self.windows[w] for w in chosen if chance[w] > _SELDOM}
        return rng.permutation(chosen), np.minimum(120 + 70 * occupancy[:, 1], 4000)

    def _laws(self, state: _State, rng: Generator) -> list[Array]:
        return [
            p.draw_laws(state.atoms[s][: state.counts[s]], rng) for s, p in enumerate(self.priors)
        ]

    def _state(self, point: Point, rng: Generator) -> _State:
        pairs = zip(self.lattices, self.names, strict=True)
        atoms, counts = zip(
            *(lattice.from_table(point[name]) for lattice, name in pairs), strict=True
        )
        image, projection = np.zeros(self.surrogate.pixels), np.zeros(len(self.surrogate.root))
        state = _State(list(atoms), list(counts), image, projection)
        for whole in self._wholes:
            self._visit(whole, state, [np.zeros((0, 0))] * len(atoms), -1, 1.0, rng)
        return state

    def _point(self, point: Point, state: _State) -> Point:
        tables = map(lambda lat, a, n: lat.to_table(a, n), self.lattices, state.atoms, state.counts)
        return point | dict(zip(self.names, tables, strict=True))

    def _visit(
        self, w: Window, state: _State, laws: list, moves: float, heat: float, rng: Generator
    ) -> float:
        s = w.source
        gram = self.surrogate.gram(w, keep=w in self._busy) if moves >= 0 else np.zeros((0, 0))
        gram = gram if heat == 1.0 else gram / heat
        place = (w.bounds, w.levels, self.lattices[s].one_pixel, w.layout)
        patch = Patch(
            *place, self.priors[s].where, laws[s], np.zeros(w.nodes.size), gram, *self._scratch
        )
        state.counts[s], gain = visit(
            self.surrogate.form,
            w.nodes,
            patch,
            state.atoms[s],
            state.counts[s],
            state.image,
            state.projection,
            int(moves),
            heat,
            rng,
        )
        if state.counts[s] + 2 > len(state.atoms[s]):
            raise CapacityError(
                f"the source {self.names[s]!r} reached its capacity of {len(state.atoms[s])} atoms"
            )
        return gain
