"""Arithmetic that runs at once on numbers and builds a graph on PyTensor expressions."""

from types import ModuleType
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.basic import Variable

type Array = NDArray[Any]
#: A number, a NumPy array or a PyTensor expression.
type Value = Any

# Searches make many small calls on numbers, in which `isinstance` would take most of the time.
_PLAIN = frozenset({float, int, np.float64, np.ndarray})


def is_symbolic(*values: Value) -> bool:
    return not _PLAIN.issuperset(map(type, values)) and any(isinstance(v, Variable) for v in values)


def namespace(*values: Value) -> ModuleType:
    """`pytensor.tensor` if any value is symbolic, and `numpy` otherwise."""
    return pt if is_symbolic(*values) else np


def as_value(value: Value) -> Value:
    """A float64 array or expression; lists may mix numbers and expressions."""
    if type(value) in _PLAIN:
        return np.asarray(value, dtype=float)
    if isinstance(value, list | tuple) and is_symbolic(*value):
        value = pt.stack([pt.as_tensor(as_value(item)) for item in value])
    return value.astype("float64") if is_symbolic(value) else np.asarray(value, dtype=float)


def vector(*scalars: Value) -> Value:
    """The parameters of one profile, as its kernel takes them."""
    values = [as_value(scalar) for scalar in scalars]
    if any(value.ndim for value in values):
        raise ValueError(f"expected scalars, got dimensions {[value.ndim for value in values]}")
    return as_value(values)


def table(*columns: Value) -> Value:
    """One row for each component; a scalar column is shared by all of them."""
    values = [as_value(column) for column in columns]
    if any(value.ndim > 1 for value in values):
        raise ValueError(f"expected scalars or vectors, got {[v.ndim for v in values]} dimensions")
    if not any(value.ndim for value in values):
        return as_value(values)[None, :]
    xp = namespace(*values)
    return xp.stack(xp.broadcast_arrays(*values), axis=1)


def on_points(function: Any, x: Value, y: Value) -> Value:
    """Call a function of flat coordinates, and give its results the shape of `x` and `y`."""
    x, y = as_value(x), as_value(y)
    if x.ndim == y.ndim == 1:
        return function(x, y)
    x, y = namespace(x, y).broadcast_arrays(x, y)
    result = function(x.ravel(), y.ravel())
    if isinstance(result, tuple):
        return tuple(part.reshape(x.shape) for part in result)
    return result.reshape(x.shape)
