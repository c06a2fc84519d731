"""Tuning of the atom sampler: where its surrogate is centred, and how far it is trusted."""

from dataclasses import dataclass

import numpy as np

from pymc_lens.atoms.graph import Point, flat, moved
from pymc_lens.atoms.sampler import AtomSampler
from pymc_lens.numerics.arrays import Array

_ACCEPTANCE = 0.6


@dataclass
class Settings:
    """All that tuning learns. With the model, it rebuilds the same sampler."""

    point: Point  #: the centre of the surrogate
    images: list[Array]  #: the sources there
    occupancy: Array
    stride: float = 30.0


class Tuning:
    """Recentres the surrogate on the mean of recent draws, at intervals that grow.

    Nothing changes once tuning stops, so the chain is then exact.
    """

    def __init__(self, sampler: AtomSampler, steps: int, first: int = 4) -> None:
        self.sampler, self.steps, self.done = sampler, steps, 0
        self.settings: Settings | None = None
        self._stops = [int(0.8 * steps)]
        while self._stops[0] >= 2.5 * first:
            self._stops.insert(0, int(self._stops[0] / 2.5))
        self._since, self._seen = 0, 0
        self._sums: list[Array] = []

    def start(self, point: Point, images: list[Array], rng: np.random.Generator) -> Point:
        """Centre the surrogate on a first guess, and anneal the atoms in if there are none."""
        sampler = self.sampler
        sampler.linearise(point, images)
        empty = not any(point[name].any() for name in sampler.names)
        start = sampler.anneal(point, rng) if empty else point
        self.settings = Settings(point, images, sampler.occupancy(start))
        return start

    def advance(
        self, point: Point, sweeps: int, tune: bool, rng: np.random.Generator
    ) -> tuple[Point, float]:
        """One draw, and its mean acceptance."""
        if self.settings is None:
            images = self.sampler.images(point)
            point = self.start(point, images, rng)
            if not any(image.any() for image in images):
                self.start(point, self.sampler.images(point), rng)
        settings, chances = self.settings, []
        assert settings is not None
        climb = tune and self.done < 0.3 * self.steps
        for _ in range(sweeps):
            point, chance = self.sampler.sweep(
                point, settings.occupancy, settings.stride, rng, climb
            )
            chances.append(chance)
        if tune:
            self._learn(settings, point, float(np.mean(chances)))
        return point, float(np.mean(chances))

    def _learn(self, settings: Settings, point: Point, chance: float) -> None:
        sampler = self.sampler
        self.done += 1
        age = self.done - self._since
        stride = settings.stride * np.exp((chance - _ACCEPTANCE) * 3 / np.sqrt(age + 3))
        settings.stride = float(np.clip(stride, 1.0, 1e4))
        if self.done <= 20 or self.done % 4 == 0:
            settings.occupancy += (sampler.occupancy(point) - settings.occupancy) / min(age + 1, 10)
        if not self._stops or age < (self._stops[0] - self._since) / 2:
            return
        now = [flat([point[name] for name in sampler.graph.carried]), *sampler.images(point)]
        self._sums = [a + b for a, b in zip(self._sums, now, strict=True)] if self._seen else now
        self._seen += 1
        if self.done >= self._stops[0]:
            mean, *settings.images = (total / self._seen for total in self._sums)
            settings.point = moved(point, sampler.graph.carried, mean - now[0])
            sampler.linearise(settings.point, settings.images)
            self._stops, self._since, self._seen = self._stops[1:], self.done, 0
