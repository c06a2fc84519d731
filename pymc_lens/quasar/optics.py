"""Any lens as functions of NumPy arrays, whatever its parameters and profiles are made of."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, io_toposort

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value, as_value, is_symbolic
from pymc_lens.numerics.at_once import is_built_in

#: Runs a graph without compiling it. The kernels in it are compiled already.
INTERPRETED = Mode(linker="py", optimizer="merge")


class Optics(NamedTuple):
    """The methods of a lens, for flat arrays, and the rows (x, y) of its profiles' centres."""

    trace: Callable
    hessian: Callable
    potential: Callable
    centres: Array


def optics(lens: Mass) -> Optics:
    """The optics of a lens whose parameters are numbers."""
    if not is_numeric(lens):
        raise InputError("the lens's parameters are expressions: use Quasar.from_source in a model")
    if _all_built_in(lens):
        return Optics(lens.trace, lens.hessian, lens.potential, _centres(lens))
    graph = LensGraph(lens, INTERPRETED)
    return graph.at(pytensor.function([], graph.parameters, mode=INTERPRETED)())


def is_numeric(lens: Mass) -> bool:
    """A user's profile may reach a random variable some other way than by an attribute."""
    return not lens.symbolic and (_all_built_in(lens) or not is_symbolic(*lens.trace(0.3, 0.3)))


def _all_built_in(lens: Mass) -> bool:
    return all(is_built_in(type(part)) for part in lens.parts)


class LensGraph:
    """A lens's expressions, cut where its parameters enter."""

    def __init__(self, lens: Mass, mode: Mode | None = None) -> None:
        self.mode = mode
        x, y = pt.dvector("x"), pt.dvector("y")
        self.methods = [[*lens.trace(x, y)], [*lens.hessian(x, y)]]
        with suppress(NotImplementedError):  # A deflection is enough for everything but delays.
            self.methods.append([lens.potential(x, y)])
        self.methods = [[pt.as_tensor(term) for term in method] for method in self.methods]
        outputs = [term for method in self.methods for term in method]
        of_rays, entering = {x, y}, {}
        for node in io_toposort([x, y], outputs):
            if of_rays.intersection(node.inputs):
                of_rays.update(node.outputs)
                entering.update(dict.fromkeys(node.inputs))
        entering.update(dict.fromkeys(outputs))
        cut = [term for term in entering if term not in of_rays and not isinstance(term, Constant)]
        #: The expressions whose values `at` takes.
        self.parameters = [pt.as_tensor(_centres(lens)).copy(), *cut]
        self.inputs = [x, y, *(term.type() for term in cut)]
        fresh = dict(zip(cut, self.inputs[2:], strict=True))
        self.methods = [_swap(method, fresh) for method in self.methods]

    def __getstate__(self) -> dict:
        return {"inputs": self.inputs, "methods": self.methods, "mode": self.mode}

    @cached_property
    def _function(self) -> Callable:
        """Compiles a method when it is first called."""
        options = {"mode": self.mode, "on_unused_input": "ignore", "trust_input": True}
        return cache(lambda index: pytensor.function(self.inputs, self.methods[index], **options))

    def at(self, values: list[Array]) -> Optics:
        centres, *rest = values
        return Optics(
            lambda x, y: self._function(0)(x, y, *rest),
            lambda x, y: self._function(1)(x, y, *rest),
            lambda x, y: self._function(2)(x, y, *rest)[0],
            np.array(centres),
        )


def _swap(outputs: list, fresh: dict) -> list:
    used = set(ancestors(outputs, blockers=list(fresh)))
    return graph_replace(outputs, {old: new for old, new in fresh.items() if old in used})


def _centres(lens: Mass) -> Value:
    """Profiles are singular, if anywhere, at their attributes `x` and `y`."""
    parts: list[Any] = [part for part in lens.parts if hasattr(part, "x") and hasattr(part, "y")]
    return as_value([value for part in parts for value in (part.x, part.y)]).reshape((-1, 2))
