"""The three stages of a fit, chained in one result folder."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from pymc_lens.atoms.sampler import CapacityError
from pymc_lens.cosmology import Distances
from pymc_lens.imaging.data import Imaging
from pymc_lens.inference.evidence import NoEvidence, log_evidence
from pymc_lens.pipeline.assess import assess
from pymc_lens.pipeline.chains import Chains
from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.positions import fit_positions
from pymc_lens.pipeline.products import RAY_DRAWS, derived_draws, fit_maps
from pymc_lens.pipeline.recipe import Recipe
from pymc_lens.pipeline.recipe_store import recipe_to_tree
from pymc_lens.pipeline.start import NoLens, Start, find_start
from pymc_lens.pipeline.start_store import start_from_tree, start_to_tree
from pymc_lens.pipeline.start_terms import LENS
from pymc_lens.pipeline.timing import Timer
from pymc_lens.pipeline.workers import workers
from pymc_lens.progress import progress_bar
from pymc_lens.results.convergence import MIN_CHAINS
from pymc_lens.results.outputs import write_outputs
from pymc_lens.results.physical import physical_draws, scales
from pymc_lens.results.report import report_html, versions
from pymc_lens.results.summary import parameters
from pymc_lens.store.files import FORMAT_VERSION, write_json, write_text
from pymc_lens.store.fingerprint import fingerprint
from pymc_lens.store.folder import ResultFolder
from pymc_lens.store.trace import load_trace, save_trace


def run(
    bands: Sequence[Imaging], options: Options, folder: ResultFolder, cores: int, progress: bool
) -> None:
    """Fit, carrying on from the folder's checkpoints, and write the result."""
    timer = Timer()
    summary: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": Path(bands[0].name).stem}
    record = {"options": asdict(options), "versions": versions(), "seconds": timer.seconds}
    try:
        # The matrices are small, so threads would only fight; one also keeps results repeatable.
        with threadpool_limits(1):
            _fit(bands, options, folder, cores, progress, summary, record, timer)
    except (NoLens, CapacityError) as failure:
        summary |= {"status": 3, "converged": False, "problems": [str(failure)]}
        summary |= {"warnings": [str(failure)], "reduced_chi2": None, "parameters": {}} | record
        write_text(folder.file("report.html"), report_html(summary, []))
    write_json(folder.file("summary.json"), summary)
    folder.finish(summary["status"])


def _fit(
    bands: Sequence[Imaging],
    options: Options,
    folder: ResultFolder,
    cores: int,
    progress: bool,
    summary: dict[str, Any],
    record: dict[str, Any],
    timer: Any,
) -> None:
    with timer("start"):
        start = _start(bands, options, folder, progress)
    recipe, stage_one = Recipe.choose(start, options), folder.file("positions.nc")
    chains = Chains(recipe, start, options, folder.checkpoints, cores, progress)
    with workers(min(cores - 1, 1), (start, options)) as submit, timer("compiling"):
        # The positions' own posterior needs no image, so it runs while the model compiles.
        wanted = start.positions is not None and not (folder.resumed and stage_one.exists())
        positions = submit(_fit_positions, stage_one) if wanted else None
        chains.compile()
        if positions is not None:
            positions.result()
    with timer("warm_up"):
        chains.warm_up()
    with timer("sampling"):
        trace = chains.sample()
    del chains
    recipe = recipe.with_capacity(trace["posterior"].sizes.get("source_atom", 0))

    with timer("results"):
        trace.attrs |= {"temperature": options.temperature, "fingerprint": _fingerprint(recipe)}
        distances = None
        if options.z_lens is not None and options.z_source is not None:
            distances = Distances(options.z_lens, options.z_source)
            record = {"cosmology": scales(distances)} | record
            if not options.fixed_lens:
                posterior = trace["posterior"]
                posterior.update(physical_draws(posterior["einstein_radius"], distances))
        with progress_bar("Making the maps", MIN_CHAINS * RAY_DRAWS, progress) as advance:
            trace["derived"] = derived_draws(recipe, trace, start, distances, advance)
            maps = fit_maps(recipe, trace, start.positions)
        summary |= assess(recipe, trace, maps, start)
        summary["parameters"] = _parameters(recipe, trace)
        if not recipe.atoms and summary["converged"]:
            summary |= _evidence(recipe, trace, summary, options.seed, progress)
        if (found := start.positions) is not None:
            summary["quasar_images"] = {
                key: getattr(found, key) for key in ("x", "y", "sigma", "names")
            }
        if stage_one.exists():
            summary["positions_alone"] = _positions_summary(load_trace(stage_one))
        trace["observed_data"] = recipe.observed()
        trace["recipe"] = recipe_to_tree(recipe)
        save_trace(folder.file("posterior.nc"), trace)
    summary |= {
        "choices": start.choices
        | {"sources": [asdict(p.lattice) | {"aperture": p.aperture} for p in recipe.plans]}
    }
    summary |= record
    write_outputs(folder, summary, _with_fixed_lens(recipe, trace), maps)


def _start(
    bands: Sequence[Imaging], options: Options, folder: ResultFolder, progress: bool
) -> Start:
    path = folder.file("start.nc")
    if not (folder.resumed and path.exists()):
        save_trace(path, start_to_tree(find_start(bands, options, progress)))
    # Always as read back, so that a resumed run works with the very same arrays.
    return start_from_tree(load_trace(path))


def _fit_positions(shared: tuple[Start, Options], path: Path) -> None:
    start, options = shared
    assert start.positions is not None
    mass = "piep" if options.mass == "piep" else "sie"
    save_trace(
        path, fit_positions(start.positions, mass=mass, seed=options.seed, progress=False).trace
    )


def _positions_summary(trace: xr.DataTree) -> dict[str, Any]:
    block = parameters(trace, ("einstein_radius", "axis_ratio", "shear", "shear_angle"))
    found = {name: {key: row[key] for key in ("mean", "sd")} for name, row in block.items()}
    return found | {"mass": trace.attrs["mass"]}


def _fingerprint(recipe: Recipe) -> str:
    return fingerprint([(np.where(d.mask, 0, d.image), d.mask) for d in recipe.scene.bands])


def _with_fixed_lens(recipe: Recipe, trace: xr.DataTree) -> xr.DataTree:
    """A trace in which a lens that was held fixed appears too, as constants."""
    trace, ones = trace.copy(), xr.ones_like(trace["sample_stats"]["lp"])
    for name in recipe.scene.fixed.keys() & LENS:
        trace["posterior"][name] = float(recipe.scene.fixed[name]) * ones
    return trace


def _parameters(recipe: Recipe, trace: xr.DataTree) -> dict[str, Any]:
    units = {"mass": recipe.scene.mass, "flux_unit": recipe.scene.bands[0].unit}
    block = parameters(_with_fixed_lens(recipe, trace), **units)
    block |= parameters(xr.DataTree.from_dict({"posterior": trace["derived"].to_dataset()}))
    return {name: row for name, row in block.items() if not name.endswith("_reduced")}


def _evidence(recipe: Recipe, trace: xr.DataTree, summary: dict, seed: int, progress: bool) -> dict:
    try:
        evidence = log_evidence(recipe.model(), trace, seed=seed, progress=progress)
    except NoEvidence as reason:
        return {"warnings": [*summary["warnings"], f"No evidence was computed: {reason}."]}
    return {"log_evidence": {"mean": evidence.mean, "sd": evidence.sd}}
