"""The three stages of a fit, chained in one result folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from pymc_lens.atoms.sampler import CapacityError
from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.pipeline.chains import Chains
from pymc_lens.pipeline.conclusion import conclude, positions_summary
from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.positions import fit_positions
from pymc_lens.pipeline.recipe import Recipe
from pymc_lens.pipeline.start import NoLens, Start, find_start
from pymc_lens.pipeline.start_checks import NO_LENS
from pymc_lens.pipeline.start_store import start_from_tree, start_to_tree
from pymc_lens.pipeline.timing import Timer
from pymc_lens.pipeline.workers import workers
from pymc_lens.results.outputs import write_outputs
from pymc_lens.results.report import report_html, versions
from pymc_lens.store.files import FORMAT_VERSION, write_json, write_text
from pymc_lens.store.folder import ResultFolder
from pymc_lens.store.trace import load_trace, save_trace

_WITHOUT_LENS = 20  # Draws: enough for the figures that show why.


def run(
    bands: Sequence[Imaging], options: Options, folder: ResultFolder, cores: int, progress: bool
) -> None:
    """Fit, carrying on from the folder's checkpoints, and write the result."""
    timer = Timer()
    head: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": Path(bands[0].name).stem}
    summary: dict[str, Any]
    tail: dict[str, Any] = {
        "options": asdict(options),
        "versions": versions(),
        "seconds": timer.seconds,
    }
    try:
        # The matrices are small, so threads would only fight; one also keeps results repeatable.
        with threadpool_limits(1):
            with timer("start"):
                start = _start(bands, options, folder, progress)
            recipe = Recipe.choose(start, options)
            trace = _sample(recipe, start, options, folder, cores, progress, timer)
            with timer("results"):
                found, shown, maps = conclude(recipe, trace, start, options, progress)
                save_trace(folder.file("posterior.nc"), trace)
    except (NoLens, CapacityError) as failure:
        summary = head | {"status": 3, "converged": False, "problems": [str(failure)]}
        summary |= {"warnings": [str(failure)], "reduced_chi2": None, "parameters": {}} | tail
        write_text(folder.file("report.html"), report_html(summary, []))
    else:
        if (stage_one := folder.file("positions.nc")).exists():
            found["positions_alone"] = positions_summary(load_trace(stage_one))
        summary = head | found | tail
        write_outputs(folder, summary, shown, maps)
    write_json(folder.file("summary.json"), summary)
    folder.finish(summary["status"])


def _start(
    bands: Sequence[Imaging], options: Options, folder: ResultFolder, progress: bool
) -> Start:
    path = folder.file("start.nc")
    if not (folder.resumed and path.exists()):
        save_trace(path, start_to_tree(find_start(bands, options, progress)))
    # Always as read back, so that a resumed run works with the very same arrays.
    return start_from_tree(load_trace(path))


def _sample(
    recipe: Recipe,
    start: Start,
    options: Options,
    folder: ResultFolder,
    cores: int,
    progress: bool,
    timer: Timer,
) -> Any:
    if any(problem.startswith(NO_LENS) for problem in start.problems):
        options = replace(options, max_draws=_WITHOUT_LENS)
    chains = Chains(recipe, start, options, folder.checkpoints, cores, progress)
    stage_one = folder.file("positions.nc")
    wanted = start.positions is not None and not (folder.resumed and stage_one.exists())
    with workers(min(cores - 1, 1), (start, options)) as submit, timer("compiling"):
        # The positions' own posterior needs no image, so it runs while the model compiles.
        positions = submit(_fit_positions, stage_one) if wanted else None
        chains.compile()
        if positions is not None:
            positions.result()
    with timer("warm_up"):
        chains.warm_up()
    with timer("sampling"):
        return chains.sample()


def _fit_positions(shared: tuple[Start, Options], path: Path) -> None:
    start, options = shared
    assert start.positions is not None
    mass = "piep" if options.mass == "piep" else "sie"
    # Points that no lens could make are a finding of the start, and not the user's bad input.
    with suppress(InputError):
        found = fit_positions(start.positions, mass=mass, seed=options.seed, progress=False)
        save_trace(path, found.trace)
