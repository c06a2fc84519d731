"""What an evidence needs to know about a PyMC model: that it has one, and of which data."""

from typing import Any

import numpy as np

from pymc_lens.errors import InputError
from pymc_lens.imaging.noise import ImageNoiseRV, NoiseTerms
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.quasar.optics import INTERPRETED
from pymc_lens.store.fingerprint import fingerprint


def check_priors(model: Any) -> None:
    """Refuse a model whose evidence does not exist, or would leave part of its prior out."""
    if not model.free_RVs:
        raise InputError("the model has no free variables")
    for variable in model.free_RVs:
        kind = getattr(variable.owner.op, "name", None)
        if kind == "atom_source":
            raise InputError(
                f"{variable.name!r} is an atom source, whose prior this evidence would leave out; "
                "use a Bayes factor between its mass models"
            )
        if kind in ("flat", "half_flat"):
            raise InputError(f"{variable.name!r} has an improper prior, so there is no evidence")


def has_evidence(model: Any) -> bool:
    """False if a term is marked as no density of the data, as the spread posterior is."""
    return all(getattr(term.tag, "normalised", True) for term in model.potentials)


def describe_data(model: Any) -> dict[str, Any]:
    """The attributes `fingerprint` and `temperature`, which fits must share to be compared."""
    data = [term.tag.data for term in model.potentials if hasattr(term.tag, "data")]
    temperatures = set()
    for variable in model.observed_RVs:
        observed = _value(model.rvs_to_values[variable])
        if isinstance(variable.owner.op, ImageNoiseRV):
            terms = NoiseTerms(*variable.owner.op.dist_params(variable.owner))
            observed = np.where(_value(terms.gain) != 0, observed, np.nan)
            temperatures.add(float(_value(terms.temperature)))
        data.append(observed)
    temperature = temperatures.pop() if len(temperatures) == 1 else sorted(temperatures) or 1.0
    # Data hidden in a user's own potential cannot be told from any other.
    known = {"fingerprint": fingerprint(sorted(map(fingerprint, data)))} if data else {}
    return known | {"temperature": temperature}


def _value(expression: Value) -> Array:
    return np.asarray(expression.eval(mode=INTERPRETED))
