"""Write everything in a result folder that is there to be looked at."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from pymc_lens.results import figures
from pymc_lens.results.fits_maps import write_model_fits, write_source_fits
from pymc_lens.results.maps import FitMaps
from pymc_lens.results.report import Picture, report_html
from pymc_lens.results.trace_figures import corner_figure, trace_figure
from pymc_lens.store.files import write_bytes, write_text
from pymc_lens.store.folder import ResultFolder


def write_outputs(
    folder: ResultFolder, summary: Mapping[str, Any], trace: xr.DataTree, maps: FitMaps
) -> None:
    """Write `model.fits` and `source.fits` where there are images, the figures, and the report."""
    if maps.bands:
        write_model_fits(folder.file("model.fits"), maps.bands)
    if any(band.source for band in maps.bands):
        write_source_fits(folder.file("source.fits"), maps.bands)
    pictures = []
    for kind, band, figure in _figures(trace, maps):
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=110 if kind in ("corner", "trace") else 150)
        name = f"{kind}_band{band + 1}" if band else kind
        write_bytes(folder.file(f"{name}.png"), png.getvalue())
        label = maps.bands[band].data.name if band is not None and len(maps.bands) > 1 else ""
        pictures.append(Picture(kind, png.getvalue(), label))
    write_text(folder.file("report.html"), report_html(summary, pictures))


def _figures(trace: xr.DataTree, maps: FitMaps) -> Iterator[tuple[str, int | None, Figure]]:
    for index, band in enumerate(maps.bands):
        yield "fit", index, figures.fit_figure(maps, index)
        if band.source is not None:
            yield "overview", index, figures.overview_figure(maps, index)
            yield "source", index, figures.source_figure(maps, index)
        yield "choices", index, figures.choices_figure(maps, index)
    if len(maps.quasars):
        yield "positions", None, figures.positions_figure(maps)
    yield "corner", None, corner_figure(trace)
    if "effective_draws" not in trace.attrs:  # the order of nested sampling's draws says nothing
        yield "trace", None, trace_figure(trace)
