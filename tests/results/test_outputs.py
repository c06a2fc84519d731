"""The figures, the FITS files and the report."""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
import xarray as xr
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg

from pymc_lens.imaging.data import Imaging
from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.grid import Grid
from pymc_lens.results import figures
from pymc_lens.results.fits_maps import write_model_fits, write_source_fits
from pymc_lens.results.maps import BandMaps, FitMaps, SourceMaps
from pymc_lens.results.outputs import write_outputs
from pymc_lens.results.pages import estimate
from pymc_lens.results.report import report_html
from pymc_lens.results.summary import parameters
from pymc_lens.results.trace_figures import corner_figure
from pymc_lens.store.folder import ResultFolder

SPOT = (1.0, -0.1)
LENS = SIE(0.6, q=0.7, x=SPOT[0], y=SPOT[1])
MATRICES = {"plain": [[1, 0], [0, 1]], "flipped": [[-1, 0], [0, 1]]}
MATRICES |= {"turned": [[-0.4, -0.9165], [0.9165, -0.4]]}
MARKUP = '<script>document.title="ran"</script> $\\nonsense$ é'


def band(orientation="plain", scale=1.0, sky=0.0, **keywords):
    matrix = 0.1 * np.array(MATRICES[orientation])
    grid = Grid((41, 51), matrix, -matrix @ [25, 20])
    blob = scale * np.exp(-(grid.distance_from(*SPOT) ** 2) / 0.05)
    mask = grid.distance_from(-1, 1) < 0.3
    data = Imaging(blob + sky, np.pad([[1.0]], 2), grid, mask=mask, **keywords)
    source = SourceMaps(grid, blob, blob / 10, blob / scale, 0.1 * scale)
    return BandMaps(data, blob + sky, blob / scale, {"source": blob}, source)


def trace(chains=4):
    draws = np.random.default_rng(0).normal(size=(2, chains, 500))
    variables = {"einstein_radius": 1.5 + 0.01 * draws[0], "centre_x": 0.1 * draws[1]}
    posterior = xr.Dataset({name: (("chain", "draw"), v) for name, v in variables.items()})
    return xr.DataTree.from_dict({"posterior": posterior})


def summary(**changes):
    return {"converged": True, "warnings": [], "parameters": parameters(trace())} | changes


@pytest.mark.parametrize("orientation", MATRICES)
def test_light_and_curves_land_where_the_lens_is(orientation):
    figure = figures.overview_figure(FitMaps(LENS, [band(orientation)]))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    brightness = np.asarray(canvas.buffer_rgba())[::-1, :, :3].sum(axis=-1)
    data, model, _, source = figure.axes
    rows, columns = np.nonzero(brightness > 500)
    box = data.bbox.padded(-3)
    inside = (box.x0 < columns) & (columns < box.x1) & (box.y0 < rows) & (rows < box.y1)
    centre = data.transData.inverted().transform([columns[inside].mean(), rows[inside].mean()])
    assert centre == pytest.approx(SPOT, abs=0.03)
    assert not data.xaxis_inverted() and "arcsec" in data.get_xlabel()
    for ax in (model, source):
        points = ax.lines[0].get_xydata()
        assert (points.min(axis=0) + points.max(axis=0)) / 2 == pytest.approx(SPOT, abs=0.005)


def test_markers_land_on_their_objects():
    maps = FitMaps(LENS, [band("turned")], quasars=[(0.3, 0.2), (1.5, -0.4)], galaxy=SPOT)
    for draw in (figures.choices_figure, figures.positions_figure):
        lines = draw(maps).axes[0].lines
        assert [tuple(*m.get_xydata()) for m in lines if m.get_label() == "lens galaxy"] == [SPOT]


@pytest.mark.parametrize(("scale", "sky"), [(1e-20, 0), (30, 5000)])
def test_colour_bars_have_distinct_true_labels_in_any_unit(scale, sky):
    bar = figures.fit_figure(FitMaps(LENS, [band(scale=scale, sky=sky)])).axes[0].images[0].colorbar
    labels = [float(text.get_text().replace("−", "-")) for text in bar.ax.get_xticklabels()]
    assert len(set(labels)) >= 3 and sky <= min(labels) and max(labels) <= sky + scale
    assert labels == pytest.approx(bar.get_ticks(), rel=1e-6, abs=0)


def test_the_corner_plots_regions_hold_their_share():
    draws = trace()["posterior"]
    points = np.column_stack([draws[name].values.ravel() for name in draws.data_vars])
    _, inner = corner_figure(trace()).axes[1].collections[0].get_paths()
    assert inner.contains_points(points).mean() == pytest.approx(0.68, abs=0.03)


@pytest.mark.parametrize("orientation", MATRICES)
def test_fits_files_put_the_light_at_its_place_on_the_sky(tmp_path, orientation):
    bands = [band(orientation, reference=(30.0, 60.0), unit="electron/s")]
    expected = SkyCoord(30, 60, unit="deg").spherical_offsets_by(*[-1.0, -0.1] * units.arcsec)
    for write in (write_model_fits, write_source_fits):
        write(tmp_path / "a.fits", bands)
        image, header = fits.getdata(tmp_path / "a.fits", header=True)
        centroid = [np.average(index, weights=image) for index in np.indices(image.shape)[::-1]]
        assert WCS(header).pixel_to_world(*centroid).separation(expected).arcsec < 1e-4
        assert WCS(header, key="A").pixel_to_world_values(*centroid) == pytest.approx(SPOT)
    assert units.Unit(header["BUNIT"]) == units.Unit("electron / (s arcsec2)")


def test_fits_planes_bands_and_units(tmp_path):
    bands = [band("turned", name=MARKUP + "\nEND" * 40), band(scale=2.0, unit="MJy/sr")]
    write_model_fits(tmp_path / "model.fits", bands)
    write_source_fits(tmp_path / "source.fits", bands)
    with fits.open(tmp_path / "model.fits") as model, fits.open(tmp_path / "source.fits") as source:
        model.verify("exception")
        assert [hdu.name for hdu in model] == ["MODEL", "RESIDUALS", "SOURCE", "DATA", "MASK"] * 2
        assert [hdu.name for hdu in source] == ["MEAN", "SD", "DETECTION"] * 2
        assert np.array_equal(model["MODEL", 2].data, bands[1].model)
        assert np.array_equal(np.isnan(model["RESIDUALS"].data), model["MASK"].data)
        offsets = WCS(model[0].header).pixel_to_world_values(3, 7)
        assert offsets == pytest.approx(bands[0].data.grid.to_sky(3, 7))
        # An unlensed, unblurred source would give pixels of its brightness times their area.
        assert source["MEAN", 2].header["BUNIT"] == "MJy/sr"
        assert source["MEAN", 2].data == pytest.approx(bands[1].source.mean * 0.01)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path, settings = tmp_path_factory.mktemp("result"), dict(matplotlib.rcParams)
    first = band(name=MARKUP, unit=MARKUP)
    maps = FitMaps(LENS, [first, replace(band(), source=None)], [(0.3, 0.2)], [MARKUP])
    text = summary(name=MARKUP, warnings=[MARKUP], options={MARKUP: MARKUP}, seed=4321)
    figures_before = pyplot.get_fignums()
    with ResultFolder(path, {}) as folder:
        write_outputs(folder, text, trace(), maps)
    assert pyplot.get_fignums() == figures_before and dict(matplotlib.rcParams) == settings
    return path


def test_the_report_is_self_contained_and_escaped(written):
    kinds = "fit overview source choices fit_band2 choices_band2 positions corner trace"
    assert {path.stem for path in written.glob("*.png")} == set(kinds.split())
    page = (written / "report.html").read_text()
    assert set(re.findall(r'src="([^,"]*)', page)) == {"data:image/png;base64"}
    assert "<script" not in page and "&lt;script&gt;" in page
    order = ["passed its checks", "<h2>Data", "<h2>Source", "<h2>Param", ">4321<", "What to cite"]
    assert sorted(order, key=page.index) == order


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_shows_the_report(written, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    page = (written / "report.html").as_uri()
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", page]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>&lt;script&gt;" in shown and shown.count("<img") == 8


def test_a_fit_of_positions_writes_no_images(tmp_path):
    nested = trace(chains=1)
    nested.attrs["effective_draws"] = 500
    maps = FitMaps(LENS, quasars=np.array([[0.3, 0.2], [1.5, 0]]), nucleus=SPOT)
    with ResultFolder(tmp_path, {}) as folder:
        write_outputs(folder, summary(log_evidence={"mean": -3.214, "sd": 0.11}), nested, maps)
    found = {path.name for path in tmp_path.glob("[!.]*")}
    assert found == {"positions.png", "corner.png", "report.html", "pymc-lens.json"}
    assert "Log-evidence -3.21 ± 0.11" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("fault", [{"converged": False}, {"status": 3}, {"problems": ["No arcs."]}])
def test_a_failed_fit_says_so_first(fault):
    page = report_html(summary(**fault), [])
    assert "Do not rely" in page and "passed its checks" not in page


@pytest.mark.parametrize(
    ("mean", "sd", "text"),
    [
        (1.82304, 0.00213, "1.8230 ± 0.0021"),
        (-1e-6, 0.02, "0.000 ± 0.020"),
        (6.958e11, 2.1e9, "6.958e11 ± 2.1e9"),
        (3.3e-20, 1e-21, "3.30e-20 ± 1.0e-21"),
        (2.0, 0.0, "2"),
        (None, None, "–"),
    ],
)
def test_estimates_are_rounded_to_their_errors(mean, sd, text):
    assert estimate({"mean": mean, "sd": sd}) == text
