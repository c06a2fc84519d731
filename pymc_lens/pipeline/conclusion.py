"""From the draws of a fit to its summary and its stored trace."""

from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from pymc_lens.cosmology import Distances
from pymc_lens.inference.evidence import NoEvidence, log_evidence
from pymc_lens.pipeline.assess import assess
from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.products import RAY_DRAWS, derived_draws, fit_maps
from pymc_lens.pipeline.recipe import Recipe
from pymc_lens.pipeline.recipe_store import recipe_to_tree
from pymc_lens.pipeline.start import Start
from pymc_lens.progress import progress_bar
from pymc_lens.results.convergence import MIN_CHAINS
from pymc_lens.results.maps import FitMaps
from pymc_lens.results.physical import physical_draws, scales
from pymc_lens.results.summary import LENS, parameters
from pymc_lens.store.fingerprint import fingerprint


def conclude(
    recipe: Recipe, trace: Any, start: Start, options: Options, progress: bool
) -> tuple[dict[str, Any], xr.DataTree, FitMaps]:
    """Complete the trace in place. Returns the summary, and the draws and maps for the figures."""
    recipe = recipe.with_capacity(trace["posterior"].sizes.get("source_atom", 0))
    pixels = [(np.where(data.mask, 0, data.image), data.mask) for data in recipe.scene.bands]
    # An evidence that includes the quasar's positions is one of other data.
    digest = fingerprint(pixels, "astrometry_weights" in recipe.scene.fixed and not recipe.atoms)
    trace.attrs |= {"temperature": options.temperature, "fingerprint": digest}
    distances = None
    if options.z_lens is not None and options.z_source is not None:
        distances = Distances(options.z_lens, options.z_source)
        radius = _with_fixed_lens(recipe, trace)["posterior"]["einstein_radius"]
        trace["posterior"].update(physical_draws(radius, distances))
    with progress_bar("Making the maps", MIN_CHAINS * RAY_DRAWS, progress) as advance:
        derived = derived_draws(recipe, trace, start, distances, advance)
        maps = fit_maps(recipe, trace, start.positions)

    summary, shown = assess(trace, maps, start), _with_fixed_lens(recipe, trace)
    block = parameters(shown, mass=recipe.scene.mass, flux_unit=recipe.scene.bands[0].unit)
    block |= parameters(xr.DataTree.from_dict({"posterior": derived}))
    summary["parameters"] = {k: row for k, row in block.items() if not k.endswith("_reduced")}
    if not recipe.atoms:
        try:
            evidence = log_evidence(recipe.model(), trace, seed=options.seed, progress=progress)
            summary["log_evidence"] = {"mean": evidence.mean, "sd": evidence.sd}
        except NoEvidence as reason:
            summary["warnings"] = [*summary["warnings"], f"No evidence was computed: {reason}."]
    if (found := start.positions) is not None:
        summary["quasar_images"] = {k: getattr(found, k) for k in ("x", "y", "sigma", "names")}
    if distances is not None:
        summary["cosmology"] = scales(distances)
    grids = [asdict(plan.lattice) | {"aperture": plan.aperture} for plan in recipe.plans]
    summary["choices"] = start.choices | {"sources": grids}
    trace["derived"], trace["observed_data"] = derived, recipe.observed()
    trace["recipe"] = recipe_to_tree(recipe)
    return summary, shown, maps


def positions_summary(trace: xr.DataTree) -> dict[str, Any]:
    """What the quasar's images say of the lens by themselves."""
    block = parameters(trace, ("einstein_radius", "axis_ratio", "shear", "shear_angle"))
    found = {name: {key: row[key] for key in ("mean", "sd")} for name, row in block.items()}
    evidence = {"mean": trace.attrs.get("log_evidence"), "sd": trace.attrs.get("log_evidence_sd")}
    return {"mass": trace.attrs["mass"]} | found | {"log_evidence": evidence}


def _with_fixed_lens(recipe: Recipe, trace: Any) -> Any:
    """A trace in which a lens that was held fixed appears too, as constants."""
    trace, ones = trace.copy(), xr.ones_like(trace["sample_stats"]["lp"])
    for name in recipe.scene.fixed.keys() & LENS:
        trace["posterior"][name] = float(recipe.scene.fixed[name]) * ones
    return trace
