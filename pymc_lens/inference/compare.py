"""Which of several fits of the same data is the more probable."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_lens.errors import InputError
from pymc_lens.store.files import PathLike, read_json
from pymc_lens.store.trace import load_trace


def compare(fits: Mapping[str, Any] | Iterable[PathLike]) -> pd.DataFrame:
    """Rank fits by evidence, taking the models as equally probable beforehand.

    Each fit is a result folder, a trace with an evidence, a fit that holds one as `.trace`, or a
    pair (model, trace) whose evidence is to be estimated. Folders may come as a plain list.

    The rows run from the best. `log_bayes_factor` is against it, and `probability_sd` carries
    the evidences' errors. `trusted` is false for a fit that failed its own checks.
    """
    if not isinstance(fits, Mapping):
        fits = {os.fspath(folder): folder for folder in fits}
    if len(fits) < 2:
        raise InputError("a comparison takes at least two different fits")
    records = {name: _record(name, fit) for name, fit in fits.items()}
    _check_alike(records)
    table = pd.DataFrame(records.values(), index=pd.Index(records, name="model"))
    table = table.sort_values("log_evidence", ascending=False, kind="stable")
    mean, sd = table["log_evidence"].to_numpy(), table["log_evidence_sd"].to_numpy()
    table["log_bayes_factor"] = mean - mean[0]
    table["log_bayes_factor_sd"] = np.hypot(sd, sd[0]) * (np.arange(len(sd)) > 0)
    table["probability"] = _probabilities(mean)
    scattered = np.random.default_rng(0).normal(mean, sd, (4000, len(mean)))
    table["probability_sd"] = _probabilities(scattered).std(axis=0)
    if "evidence_reference" in table:
        table[["log_evidence", "log_evidence_sd"]] = np.nan
    estimates = ("log_evidence", "log_bayes_factor", "probability")
    return table[[*(name + part for name in estimates for part in ("", "_sd")), "trusted"]]


def format_comparison(table: pd.DataFrame) -> str:
    """The result of `compare` as lines to print."""
    columns = {
        "ln Z": ("log_evidence", 2),
        "ln B": ("log_bayes_factor", 2),
        "probability": ("probability", 3),
    }
    shown = {
        heading: [f"{a:.{digits}f} ± {b:.{digits}f}" for a, b in table[[key, f"{key}_sd"]].values]
        for heading, (key, digits) in columns.items()
        if table[key].notna().all()
    }
    names = [repr(str(name))[1:-1] if not str(name).isprintable() else name for name in table.index]
    lines = [pd.DataFrame(shown, index=names).to_string(col_space=16)]
    failed = [name for name, trusted in zip(names, table["trusted"], strict=True) if not trusted]
    return "\n".join(
        lines + [f"{name} failed its own checks: see its warnings." for name in failed]
    )


def _record(name: str, fit: Any) -> dict[str, Any]:
    summary = getattr(fit, "summary", {})
    trace: Any
    if isinstance(fit, str | os.PathLike):
        summary, trace = read_json(Path(fit, "summary.json")), load_trace(Path(fit, "posterior.nc"))
    elif isinstance(fit, tuple):
        from pymc_lens.inference.evidence import log_evidence

        model, trace = fit
        if "log_evidence" not in trace.attrs:
            log_evidence(model, trace, seed=0)
    else:
        trace = fit if isinstance(fit, xr.DataTree) else getattr(fit, "trace", None)
    if not isinstance(trace, xr.DataTree):
        raise InputError(f"{name}: is not a result folder, a trace or a pair (model, trace)")
    record: dict[Any, Any] = {"temperature": 1.0, **trace.attrs}
    record["trusted"] = not summary.get("status")
    if not np.isfinite(
        [record.get(key, np.nan) for key in ("log_evidence", "log_evidence_sd")]
    ).all():
        raise InputError(f"{name}: has no evidence; sample_nested and log_evidence give one")
    if "fingerprint" not in record:
        raise InputError(f"{name}: does not say which data it fits; set attrs['fingerprint']")
    return record


def _check_alike(records: dict[str, dict[str, Any]]) -> None:
    differences = {
        "fingerprint": "fit different data or masks",
        "temperature": "were fitted at different temperatures",
        # An evidence known only as a ratio names the model that it is relative to.
        "evidence_reference": "have evidences that are relative to different models",
    }
    (first, expected), *others = records.items()
    for name, record in others:
        for key, difference in differences.items():
            if not np.array_equal(np.array(record.get(key)), np.array(expected.get(key))):
                raise InputError(f"{first} and {name} {difference}, so they cannot be compared")


def _probabilities(log_evidences: np.ndarray) -> np.ndarray:
    odds = np.exp(log_evidences - log_evidences.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
