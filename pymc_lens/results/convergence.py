"""Whether a trace has converged, and if not, why."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import xarray as xr

from pymc_lens.results.summary import LENS, parameters, with_derived

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_CHAINS = 4
MAX_DIVERGENT = 0.005


@dataclass(frozen=True)
class Verdict:
    """`r_hat` and `ess_bulk` are the worst among the variables checked."""

    converged: bool
    reasons: tuple[str, ...]  #: why not, a sentence each
    enough: bool  #: sampling may stop: the same test, at the caller's goal for ESS
    r_hat: float | None
    ess_bulk: float
    divergent: float  #: the fraction of draws


def verdict(
    trace: xr.DataTree, names: Iterable[str] | None = None, ess_goal: float = MIN_ESS
) -> Verdict:
    """Check the variables in `names`, by default the lens. `ess_goal` bears on `enough` alone."""
    posterior = with_derived(trace)["posterior"]
    block = parameters(trace, [n for n in LENS if n in posterior] if names is None else names)
    if not block:
        raise ValueError("no variables to check for convergence")
    nested = "effective_draws" in trace.attrs
    reasons = []

    if not nested and (chains := posterior.sizes["chain"]) < MIN_CHAINS:
        reasons.append(f"Convergence takes {MIN_CHAINS} chains, and there are {chains}.")
    if broken := [name for name, row in block.items() if row["mean"] is None]:
        reasons.append(f"Some draws are not finite: {_some(broken)}.")
    if stuck := [name for name, row in block.items() if row["sd"] == 0]:
        reasons.append(f"The chains never moved in {_some(stuck)}.")

    divergent = _divergent(trace)
    if divergent >= MAX_DIVERGENT:
        reasons.append(f"{divergent:.1%} of draws diverged; the limit is {MAX_DIVERGENT:.1%}.")
    sound = not reasons

    r_hat = None
    moving = {name: row for name, row in block.items() if row["sd"]}
    if not nested and moving and chains > 1:
        # Chains that each stand still, at different values, have no finite R-hat.
        r_hats = {name: row["r_hat"] or math.inf for name, row in moving.items()}
        high = sorted((n for n in r_hats if r_hats[n] > MAX_R_HAT), key=lambda n: -r_hats[n])
        r_hat = max(r_hats.values())
        if high:
            reasons.append(f"R-hat reaches {r_hat:.3f}, above {MAX_R_HAT}: {_some(high)}.")

    sizes = {name: row["ess_bulk"] or 0.0 for name, row in block.items()}
    ess = min(sizes.values())
    # Even for sound chains R-hat - 1 is of order 1/ESS, so a lower goal allows more of it.
    allowed = 1 + (MAX_R_HAT - 1) * max(1, MIN_ESS / ess_goal)
    enough = sound and ess >= ess_goal and (r_hat is None or r_hat <= allowed)
    if low := sorted((name for name in sizes if sizes[name] < MIN_ESS), key=lambda n: sizes[n]):
        reasons.append(f"Bulk ESS falls to {int(ess)}, below {MIN_ESS}: {_some(low)}.")
    return Verdict(not reasons, tuple(reasons), enough, r_hat, ess, divergent)


def _divergent(trace: xr.DataTree) -> float:
    if "sample_stats" not in trace or "diverging" not in trace["sample_stats"]:
        return 0.0
    flags = trace["sample_stats"]["diverging"]
    # A compound step has a flag for each of its samplers.
    return float(flags.any([d for d in flags.dims if d not in ("chain", "draw")]).mean())


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
