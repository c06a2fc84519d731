"""Tuning of the atom sampler: where its surrogate is centred, and how far it is trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_lens.atoms.graph import Point
from pymc_lens.atoms.sampler import AtomSampler
from pymc_lens.numerics.arrays import Array

FIRST_STRIDE = 15.0
_ACCEPTANCE = 0.55
_GROWTHS = 12
_KEPT = 60  # Draws to average.


@dataclass
class Centre:
    """Where the surrogate is built, and where moves are spent."""

    point: Point
    images: list[Array]
    occupancy: Array

    @classmethod
    def of(cls, sampler: AtomSampler, points: Sequence[Point]) -> "Centre":
        """The mean of some draws."""
        means = {name: np.mean([p[name] for p in points], axis=0) for name in sampler.graph.carried}
        point = points[-1] | {name: np.asarray(mean) for name, mean in means.items()}
        images = [np.mean(each, axis=0) for each in zip(*map(sampler.images, points), strict=True)]
        return cls(point, images, np.mean([sampler.occupancy(p) for p in points], axis=0))


def adapt_stride(stride: float, acceptance: float, age: int) -> float:
    stride *= np.exp((acceptance - _ACCEPTANCE) * 3 / np.sqrt(age + 3))
    return float(np.clip(stride, 2.0, 1e4))


class Tuning:
    """Recentres one chain's surrogate on its recent draws, at intervals that grow.

    Nothing changes once tuning stops, so the chain is then exact.
    """

    def __init__(self, sampler: AtomSampler, steps: int) -> None:
        self.sampler, self.steps, self.done = sampler, steps, 0
        self.occupancy: Array | None = None
        self.stride = FIRST_STRIDE
        self._stops = [int(0.8 * steps)]
        while self._stops[0] >= 10:
            self._stops.insert(0, int(self._stops[0] / 2.5))
        self._since = 0
        self._recent: list[Point] = []

    def advance(
        self, point: Point, sweeps: int, tune: bool, rng: np.random.Generator
    ) -> tuple[Point, float]:
        """One draw, and its mean acceptance."""
        sampler, chances = self.sampler, []
        if self.occupancy is None:
            if not any(point[name].any() for name in sampler.names):
                point = self._grow(point, rng)
            self._recentre([point])
        assert self.occupancy is not None
        climb = tune and self.done < 0.3 * self.steps
        for _ in range(sweeps):
            point, chance = sampler.sweep(point, self.occupancy, self.stride, rng, climb)
            chances.append(chance)
        if tune:
            self._learn(point, float(np.mean(chances)))
        return point, float(np.mean(chances))

    def _grow(self, point: Point, rng: np.random.Generator) -> Point:
        """Anneal from no atoms, again and again while that helps.

        Each round solves for the source and takes a Gauss–Newton step in everything else, which
        brings in a lens that starts some way off.
        """
        empty, best = {name: point[name] for name in self.sampler.names}, -np.inf
        for _ in range(_GROWTHS):
            self._recentre([point])
            trial = self.sampler.anneal(point | empty, rng)
            gain = (logp := self.sampler.graph.logp(trial)) - best
            if gain > 0:
                point, best = trial, logp
            if not gain > 20:
                break
        return point

    def _learn(self, point: Point, chance: float) -> None:
        self.done += 1
        age = self.done - self._since
        self.stride = adapt_stride(self.stride, chance, age)
        if not self._stops:
            return
        span = self._stops[0] - self._since
        if 2 * age >= span and (span - age) % (span // (2 * _KEPT) + 1) == 0:
            self._recent.append({name: value.copy() for name, value in point.items()})
        if age >= span:
            self._recentre(self._recent or [point])
            self._stops, self._since, self._recent = self._stops[1:], self.done, []

    def _recentre(self, points: Sequence[Point]) -> None:
        centre = Centre.of(self.sampler, points)
        self.sampler.linearise(centre.point, centre.images)
        self.occupancy = centre.occupancy
