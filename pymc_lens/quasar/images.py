"""A quasar behind a lens: its named images, their magnifications and their delays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm

from pymc_lens.cosmology import delay_in_days
from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.quasar.likelihood import position_likelihood
from pymc_lens.quasar.ops import follow_images
from pymc_lens.quasar.positions import Positions
from pymc_lens.quasar.source_fit import fit_source

#: Two image names, as ("A2", "B"); "DB" will do for names of one letter.
type Pair = Sequence[str]


@dataclass(frozen=True, eq=False)
class Quasar:
    """Images at (x, y) of a source at (source_x, source_y), as numbers or expressions."""

    lens: Mass
    x: Value
    y: Value
    source_x: Value
    source_y: Value
    names: tuple[str, ...]

    @classmethod
    def from_source(
        cls,
        lens: Mass,
        source_x: Value,
        source_y: Value,
        near: Positions | Mapping[str, tuple[float, float]],
    ) -> Self:
        """Solve the lens equation, and name the images after the rough positions in `near`.

        Where the lens makes too few images, they are NaN.
        """
        if not isinstance(near, Positions):
            x, y = np.transpose(list(near.values()))
            near = Positions(x, y, 1.0, list(near))
        x, y = follow_images(lens, source_x, source_y, np.array([near.x, near.y]))
        return cls(lens, x, y, source_x, source_y, near.names)

    @classmethod
    def from_positions(cls, name: str, lens: Mass, positions: Positions, **options: Value) -> Self:
        """Add `position_likelihood` to the model in context, and sample the source as well.

        The variable `<name>_source` is its offset from the best one, in units of its error.
        """
        position_likelihood(name, lens, positions, **options)
        offset = pm.Normal(f"{name}_source", shape=2)
        return cls.best_fit(lens, positions, (offset[0], offset[1]))

    @classmethod
    def best_fit(
        cls, lens: Mass, positions: Positions, offset: tuple[Value, Value] | None = None
    ) -> Self:
        """The source that best explains measured positions, and its images to first order."""
        fit, count = fit_source(lens, positions, offset), len(positions.x)
        x = positions.x - positions.sigma * fit.residuals[:count]
        y = positions.y - positions.sigma * fit.residuals[count:]
        return cls(lens, x, y, fit.x, fit.y, positions.names)

    @property
    def magnification(self) -> Value:
        return self.lens.magnification(self.x, self.y)

    @property
    def fermat_potential(self) -> Value:
        """(θ − β)² / 2 − ψ(θ), in square arcseconds."""
        geometric = ((self.x - self.source_x) ** 2 + (self.y - self.source_y) ** 2) / 2
        return geometric - self.lens.potential(self.x, self.y)

    def flux_ratios(self, pairs: Iterable[Pair]) -> Value:
        """The flux of the first image of each pair over that of the second."""
        (first, second), size = self._indices(pairs), abs(self.magnification)
        return size[first] / size[second]

    def delays(self, pairs: Iterable[Pair], distance: Value, kappa_ext: Value = 0.0) -> Value:
        """Days by which the first image of each pair lags the second: DB is t_D − t_B.

        `distance` is the time-delay distance in Mpc. `kappa_ext` is convergence along the line
        of sight that the lens model leaves out.
        """
        (first, second), fermat = self._indices(pairs), self.fermat_potential
        return (1 - kappa_ext) * delay_in_days(distance) * (fermat[first] - fermat[second])

    def _indices(self, pairs: Iterable[Pair]) -> Array:
        pairs = list(pairs)
        for pair in pairs:
            if len(pair) != 2 or len(set(pair) & set(self.names)) != 2:
                raise InputError(f"{pair!r} is not a pair of the images {', '.join(self.names)}")
        if not pairs:
            raise InputError("no pair of images was given")
        return np.array([[self.names.index(name) for name in pair] for pair in pairs]).T
