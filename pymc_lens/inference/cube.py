"""A PyMC model as functions on the unit cube, where its prior is uniform."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pymc.pytensorf import replace_vars_in_graphs

from pymc_lens.errors import InputError
from pymc_lens.inference.terms import check_priors
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.quasar.optics import INTERPRETED


class Cube:
    """Each free variable is the quantile of its prior, given its parents, at its coordinates."""

    def __init__(self, model: Any) -> None:
        check_priors(model)
        self.model, self.slices, self.size = model, {}, 0
        self.shapes = {variable.name: variable.type.shape for variable in model.free_RVs}
        if any(None in shape for shape in self.shapes.values()):
            evaluated = model.eval_rv_shapes()
            self.shapes = {name: tuple(map(int, evaluated[name])) for name in self.shapes}
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + int(np.prod(shape)))
            self.size = self.slices[name].stop

        unit = pt.tensor("unit", shape=(self.size,), dtype="float64")
        self._observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        known = dict(self._observed)
        for variable in model.free_RVs:
            known[variable] = _quantile(variable, known, self._part(unit, variable.name))
        vetoes = [term for term in model.potentials if _is_veto(term)]
        terms = _substitute([term for term in model.potentials if term not in vetoes], known)
        for variable, observed in self._observed.items():
            terms.append(pm.logp(_given_parents(variable, known), observed))
        if not terms:
            raise InputError("the model has no likelihood: no observed variable and no potential")
        values = pt.concatenate([known[v].astype("float64").ravel() for v in model.free_RVs])
        #: From a point of the cube to its log-likelihood and the flat values of the variables.
        self.function = compile_function(
            [unit], [sum(term.sum() for term in terms), values], trust_input=True
        )
        self._vetoes = self._interpret(vetoes)
        self._deterministics = self._interpret(model.deterministics)

    def indices(self, names: Iterable[str]) -> list[int]:
        names = [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in names if name not in self.slices]:
            raise InputError(f"{unknown[0]!r} is not a free variable of the model")
        return [index for name in names for index in range(self.size)[self.slices[name]]]

    def allows(self, unit: Array) -> bool:
        """Whether a point passes the vetoes, which `function` leaves out for their cost."""
        return bool(np.isfinite(self._vetoes(*self._free(unit))).all())

    def point(self, unit: Array) -> dict[str, Array]:
        """The free variables and the deterministics."""
        free = self._free(unit)
        names = [*self.shapes, *(variable.name for variable in self.model.deterministics)]
        return dict(zip(names, [*free, *self._deterministics(*free)], strict=True))

    def _part(self, flat: Value, name: str) -> Value:
        where, shape = self.slices[name], self.shapes[name]
        return flat[where].reshape(shape) if shape else flat[where.start]

    def _free(self, unit: Array) -> list[Array]:
        values = self.function(unit)[1]
        return [np.array(self._part(values, v.name), v.dtype) for v in self.model.free_RVs]

    def _interpret(self, outputs: list) -> Any:
        """These run once a draw, too seldom to repay a compilation."""
        inputs = {variable: variable.type() for variable in self.model.free_RVs}
        outputs = _substitute(outputs, inputs | self._observed)
        options = {"mode": INTERPRETED, "on_unused_input": "ignore", "trust_input": True}
        return compile_function(list(inputs.values()), outputs, **options)


def _substitute(outputs: list, known: dict) -> list:
    return replace_vars_in_graphs(outputs, known) if outputs else []


def _given_parents(variable: Value, known: dict) -> Value:
    return _substitute([variable], {old: new for old, new in known.items() if old is not variable})[
        0
    ]


def _quantile(variable: Value, known: dict, unit: Value) -> Value:
    try:
        quantile = pm.icdf(_given_parents(variable, known), unit)
    except NotImplementedError:
        kind = getattr(variable.owner.op, "name", None) or type(variable.owner.op).__name__
        raise InputError(
            f"{variable.name!r} has a {kind} prior, for which PyMC has no inverse CDF; "
            "build it from Normal or Uniform variables"
        ) from None
    return variable.type.filter_variable(quantile.astype(variable.dtype))


def _is_veto(term: Value) -> bool:
    """A term of 0 or −∞ from an Op that is marked `veto`, under any copies of it."""
    while term.owner is not None and len(term.owner.inputs) == 1 and not _marked(term):
        term = term.owner.inputs[0]
    return term.owner is not None and _marked(term)


def _marked(term: Value) -> bool:
    return getattr(term.owner.op, "veto", False)
