import json
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def script(monkeypatch):
    """The benchmark's files import each other as scripts do, since peers lack this package."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return import_module


@pytest.mark.parametrize("mass", ["sie", "epl"])
def test_the_timed_model_is_lenstronomys_but_for_the_cusp(script, mass):
    work, ours = script("workloads").Workload(mass, 64), script("with_pymc_lens")
    setting = {"mass": mass.upper(), "convolution": "fft"}
    tolerance = 1e-4 if mass == "sie" else 1e-9  # lenstronomy's SIE has a small core.
    theirs, _ = script("with_lenstronomy").build(work, np.zeros((64, 64)), **setting)
    np.testing.assert_allclose(ours.midpoint_image(work)[work.inside], theirs, atol=tolerance)
    data = ours.imaging(work)
    timed = data.render(ours.scene(work, work.unpack(work.truth)))[work.inside]
    offset = np.abs(data.grid.coordinates()).max(axis=0)[work.inside] / work.pixel_scale
    away = offset > work.reach + 3
    np.testing.assert_allclose(timed[away], theirs[away], atol=tolerance)


def test_a_different_image_stops_the_run(script):
    work, image = script("workloads").Workload("sie", 64), np.ones((60, 60))
    wrong = SimpleNamespace(settings=lambda work: [{}], build=lambda *_: (1.001 * image, {}))
    with pytest.raises(SystemExit, match="the image differs"):
        script("measure").measure(wrong, work, image, image)


def test_ratios_are_against_the_fastest_peer_at_each_work(script):
    def timed(**calls):
        return {"sie_160": {call: {"seconds": time} for call, time in calls.items()}}

    programs = {
        "pymc_lens": timed(value=1, gradient=2),
        "lenstronomy": timed(value=3),
        "autolens": timed(value=5, gradient=16),
    }
    ratios = script("tables").ratios({"images": {"programs": programs}})
    assert (ratios["value_sie"], ratios["gradient_sie"], ratios["gradient_epl"]) == (3, 8, None)


def test_the_page_shows_the_recorded_figures(script):
    page = (DOCS / "performance.md").read_text("utf-8")
    results = json.loads((DOCS / "benchmarks.json").read_text())
    assert script("tables").with_figures(page, results) == page
