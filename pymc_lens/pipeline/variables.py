"""The fit's priors as PyMC variables, and the space in which they are sampled."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor

from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.pipeline.priors import Prior
from pymc_lens.pipeline.scene import Values

_SHAPES = ("e1", "e2", "gamma1", "gamma2")


def _reduction(name: str, values: Values) -> tuple[Value, Value]:
    """The scale and shift from a reduced ellipticity or shear to the true one.

    A change of slope acts like a mass sheet, which the images cannot see. To first order in the
    ellipticity, the reduced values stay the same along that curved valley, so they sample well.
    The prior on the true values is unchanged.
    """
    t = values["slope"] - 1
    scale = (4 - t) / (3 * (2 - t))
    return (scale, 0.0) if name.startswith("e") else (t, values[f"e{name[-1]}"] / scale * 2 / 3)


@dataclass(frozen=True, eq=False)
class Variables:
    priors: dict[str, Prior]

    def declare(self, fixed: Values) -> dict[str, Value]:
        """Add the variables to the model in context, and return them with the fixed values."""
        values = dict(fixed)
        for name in self._order:
            prior, dims = self.priors[name], None
            centre = np.log(prior.centre) if prior.log else prior.centre
            arrays = [np.array(array, float) for array in np.broadcast_arrays(centre, prior.width)]
            centre, width = map(pytensor.shared, arrays)
            if arrays[0].ndim:
                dims = f"{name}_index"
                pm.modelcontext(None).add_coord(dims, np.arange(arrays[0].size))
            if name in self._reduced:
                scale, shift = _reduction(name, values)
                reduced = pm.Normal(self.point_name(name), (centre - shift) / scale, width / scale)
                values[name] = pm.Deterministic(name, scale * reduced + shift)
            else:
                family = pm.LogNormal if prior.log else pm.Normal
                values[name] = family(name, centre, width, dims=dims)
        return values

    def point_name(self, name: str) -> str:
        if name in self._reduced:
            return f"{name}_reduced"
        return f"{name}_log__" if self.priors[name].log else name

    def to_point(self, values: Values) -> dict[str, Array]:
        """Parameter values as PyMC's step methods hold them."""
        point = {}
        for name in self._order:
            value = np.asarray(values[name], float)
            if name in self._reduced:
                scale, shift = _reduction(name, values)
                value = (value - shift) / scale
            value = np.log(value) if self.priors[name].log else value
            point[self.point_name(name)] = np.asarray(value)
        return point

    def from_point(self, point: Values) -> dict[str, Array]:
        """Every named variable of the model, from one point or from arrays of draws."""
        values: dict[str, Array] = {}
        for name in self._order:
            value = point[self.point_name(name)]
            if name in self._reduced:
                values[self.point_name(name)] = value
                scale, shift = _reduction(name, values)
                value = scale * value + shift
            values[name] = np.exp(value) if self.priors[name].log else value
        return values

    @property
    def _reduced(self) -> tuple[str, ...]:
        return _SHAPES if {"slope", *_SHAPES} <= set(self.priors) else ()

    @property
    def _order(self) -> list[str]:
        """Each parameter after those that its reduction needs."""
        return [name for name in self.priors if name not in self._reduced] + [*self._reduced]
