"""Lets a profile that is written in PyTensor answer numbers with numbers, as built-in ones do."""

from collections.abc import Callable
from functools import wraps

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs

from pymc_lens.numerics.arrays import Value, as_value, is_symbolic
from pymc_lens.numerics.profile import Profile


def at_once(method: Callable) -> Callable:
    """Make a method of (x, y) evaluate its expressions, if only numbers went into them."""

    @wraps(method)
    def evaluate(self: Profile, x: Value, y: Value) -> Value:
        result = method(self, as_value(x), as_value(y))
        several = isinstance(result, tuple | list)
        terms = list(result) if several else [result]
        if not is_symbolic(*terms) or is_symbolic(x, y) or self.symbolic:
            return result
        terms = [pt.as_tensor(term) for term in terms]
        # The profile may reach a random variable some other way than by an attribute.
        if not all(isinstance(leaf, Constant) for leaf in graph_inputs(terms)):
            return result
        values = pytensor.function([], terms, mode=Mode(linker="py", optimizer=None))()
        return tuple(map(np.asarray, values)) if several else np.asarray(values[0])

    return evaluate


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("pymc_lens.")


def wrap_methods(kind: type, *names: str) -> None:
    """Apply `at_once` to those of the methods that a user's class defines."""
    for name in names:
        if name in vars(kind) and not is_built_in(kind):
            setattr(kind, name, at_once(vars(kind)[name]))
