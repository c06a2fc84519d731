"""Comparison of fits, with the Bayes factors that atom sources need."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr

from pymc_lens.errors import InputError
from pymc_lens.inference.compare import compare as rank
from pymc_lens.inference.evidence import Evidence
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Value
from pymc_lens.pipeline.path import path_bayes_factor
from pymc_lens.pipeline.result import Result, load
from pymc_lens.pipeline.scene import Scene, Values
from pymc_lens.store.files import PathLike

#: Options that may differ between atom fits that are compared.
_FREE = ("mass", "seed", "ess", "max_draws", "z_lens", "z_source")


def compare(fits: Mapping[str, Any] | Iterable[PathLike], progress: bool = True) -> pd.DataFrame:
    """Rank fits of the same data, taking the models as equally probable beforehand.

    Each fit is a result folder, a result, a trace with an evidence, or a pair (model, trace) whose
    evidence is to be estimated. Folders may come as a plain list. Fits with an atom source may
    differ in their mass model alone, and get Bayes factors by further sampling.

    The rows run from the best. `log_bayes_factor` is against it, and `probability_sd` carries
    the errors. `trusted` is false for a fit that failed its own checks.
    """
    if not isinstance(fits, Mapping):
        fits = {os.fspath(folder): folder for folder in fits}
    fits = {name: load(f) if isinstance(f, str | os.PathLike) else f for name, f in fits.items()}
    options = [fit.summary["options"] for fit in fits.values() if isinstance(fit, Result)]
    if not any(each.get("source") == "atoms" for each in options):
        return rank(fits)
    if len(options) < len(fits):
        raise InputError("a fit with an atom source compares only with others like it")
    (name, first), *others = fits.items()
    # Ranking without the factors refuses different data now, and not after the sampling.
    rank({key: _relative(fit, Evidence(0.0, 0.0), name) for key, fit in fits.items()})
    for key, fit in others:
        own, expected = fit.summary["options"], first.summary["options"]
        if changed := [k for k in own if k not in _FREE and own[k] != expected.get(k)]:
            raise InputError(
                f"{name} and {key} differ in {changed[0]}: "
                "atom sources compare only between mass models"
            )
    factors = {name: Evidence(0.0, 0.0)} | {k: _factor(first, fit, progress) for k, fit in others}
    table = rank({key: _relative(fit, factors[key], name) for key, fit in fits.items()})
    return table.assign(trusted=[not fits[key].status for key in table.index])


def _relative(fit: Result, factor: Evidence, reference: str) -> xr.DataTree:
    tree = xr.DataTree()
    evidence = {"log_evidence": factor.mean, "log_evidence_sd": factor.sd}
    tree.attrs = fit.trace.attrs | evidence | {"evidence_reference": reference}
    return tree


class _Part(Mass):
    def __init__(self, lens: Mass, share: Value) -> None:
        self.lens, self.share = lens, share

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        along_x, along_y = self.lens.deflection(x, y)
        return self.share * along_x, self.share * along_y


@dataclass(frozen=True, eq=False)
class _Blend(Scene):
    """Deflects as `mass` at path = 0, and as `other` at path = 1."""

    other: str = ""

    def lens(self, values: Values) -> Mass:
        first, second = (Scene.lens(replace(self, mass=m), values) for m in (self.mass, self.other))
        return _Part(first, 1 - values["path"]) + _Part(second, values["path"])


def _factor(first: Result, second: Result, progress: bool) -> Evidence:
    """Of the second fit's mass model over the first's, with all else as in the first."""
    scene, other = first.recipe.scene, second.recipe.scene
    if scene.mass == other.mass:
        return Evidence(0.0, 0.0)
    if "einstein_radius" not in scene.priors:
        raise InputError(f"{first.path}: a lens that was held fixed has no evidence")
    fixed, weight = scene.fixed | {"path": np.array(0.0)}, pytensor.shared(0.0)
    changes, priors, start = {"path": weight}, dict(scene.priors), first.values()
    if "epl" in (scene.mass, other.mass):
        free, share = (first, 1 - weight) if scene.mass == "epl" else (second, weight)
        prior, row = free.recipe.scene.priors["slope"], free.summary["parameters"]["slope"]
        priors["slope"] = prior
        start.setdefault("slope", np.array(row["mean"]))

        def slope(name: str) -> Value:
            # Where the slope has no effect, any proper prior gives the same evidence. One like
            # its posterior keeps the path smooth.
            value = pm.Normal(name, prior.centre, prior.width)
            own = pm.logp(pm.Normal.dist(prior.centre, prior.width), value)
            stand_in = pm.logp(pm.Normal.dist(row["mean"], 1.5 * row["sd"]), value)
            pm.Potential("stand_in", (1 - share) * (stand_in - own))
            return value

        changes["slope"] = slope
    blend = _Blend(scene.bands, scene.mass, priors, fixed, other.mass)
    model = replace(first.recipe, scene=blend).model(**changes)
    return path_bayes_factor(model, weight, start, progress=progress)
