"""A model's posterior density, and a trace's draws, on flat unconstrained vectors."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.transforms import CircularTransform
from pymc.pytensorf import compile as compile_function
from pymc.pytensorf import join_nonshared_inputs, replace_vars_in_graphs

from pymc_lens.errors import InputError
from pymc_lens.numerics.arrays import Array
from pymc_lens.quasar.optics import INTERPRETED


class Density:
    """`draws` has the shape (chain, draw, coordinate); `indices` places each variable in it."""

    def __init__(self, model: Any, trace: xr.DataTree) -> None:
        posterior = trace["posterior"]
        for variable in model.free_RVs:
            if variable.name not in posterior:
                raise InputError(f"the trace has no draws of {variable.name!r}")
            if not variable.dtype.startswith("float"):
                raise InputError(f"{variable.name!r} is discrete: sum it out of the model")
        columns = _unconstrained(model, posterior)
        self.indices, size = {}, 0
        for variable, values in zip(model.free_RVs, columns, strict=True):
            shape = values.shape[2:]
            self.indices[variable.name] = size + np.arange(values[0, 0].size).reshape(shape)
            size += values[0, 0].size
        self.draws = np.concatenate([c.reshape(*c.shape[:2], -1) for c in columns], axis=2)
        if not np.isfinite(self.draws).all():
            raise InputError("some draws lie outside this model's priors: is it the trace's model?")

        # An angle's density repeats, so one turn about its mean is the whole of it.
        turning = [
            self.indices[variable.name].ravel()
            for variable in model.free_RVs
            if isinstance(model.rvs_to_transforms[variable], CircularTransform)
        ]
        self._angles = np.concatenate([np.zeros(0, int), *turning])
        phases = np.exp(1j * self.draws[..., self._angles])
        self._middle = np.angle(phases.mean(axis=(0, 1)))
        self.draws[..., self._angles] = self._middle + np.angle(phases / np.exp(1j * self._middle))

        inputs = [model.rvs_to_values[variable] for variable in model.free_RVs]
        point = {value.name: column[0, 0] for value, column in zip(inputs, columns, strict=True)}
        [logp], flat = join_nonshared_inputs(point, [model.logp()], inputs)
        self._function = compile_function([flat], logp, trust_input=True)

    def __call__(self, point: Array) -> float:
        if np.any(np.abs(point[self._angles] - self._middle) > np.pi):
            return -np.inf
        value = float(self._function(np.ascontiguousarray(point)))
        return -np.inf if np.isnan(value) else value


def _unconstrained(model: Any, posterior: Any) -> list[Array]:
    inputs = {variable: variable.type() for variable in model.free_RVs}
    outputs = []
    for variable in model.free_RVs:
        transform = model.rvs_to_transforms[variable]
        value = inputs[variable]
        outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
    outputs = [pt.as_tensor(output) for output in replace_vars_in_graphs(outputs, inputs)]
    forward = compile_function(list(inputs.values()), outputs, mode=INTERPRETED)
    stored = [posterior[v.name].transpose("chain", "draw", ...).to_numpy() for v in inputs]
    chains = stored[0].shape[:2]
    try:
        rows = [forward(*(values[index] for values in stored)) for index in np.ndindex(chains)]
    except TypeError as error:
        raise InputError("the trace's variables do not have the shapes of this model's") from error
    return [np.reshape(column, (*chains, *column[0].shape)) for column in zip(*rows, strict=True)]
