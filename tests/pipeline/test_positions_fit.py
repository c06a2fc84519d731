import json

import numpy as np
import pytest

from pymc_lens.errors import InputError
from pymc_lens.pipeline.positions import fit_positions, positions_model
from pymc_lens.quasar.positions import Positions
from pymc_lens.quasar.solver import solve

ROUND = {"e1": 0.0, "e2": 0.0, "gamma2": 0.0}


def test_a_double_and_its_result_folder(tmp_path):
    table, out = tmp_path / "double.csv", tmp_path / "out"
    table.write_text("x,y,sigma\n1.15,0,0.01\n-0.85,0,0.01\n")
    options = {"fixed": ROUND, "live_points": 40, "seed": 0, "progress": False}
    fit = fit_positions(table, out, **options)
    radius = fit.summary["parameters"]["einstein_radius"]
    assert abs(radius["mean"] - 1) < 2 * radius["sd"] < 0.3
    assert fit.status == 3 and "ESS" in fit.summary["warnings"][0]
    assert json.loads((out / "summary.json").read_text())["log_evidence"]["sd"] > 0
    assert (out / "positions.png").exists()

    draws = fit.trace["posterior"].isel(chain=0)
    sources = zip(fit.lenses(), draws["source_x"].values, draws["source_y"].values, strict=True)
    assert {len(solve(*system).x) for system in sources} == {2}

    assert fit_positions(table, out, **options).summary["parameters"] == fit.summary["parameters"]
    with pytest.raises(InputError, match="different inputs"):
        fit_positions(table, out, "piep", **options)
    with pytest.raises(InputError, match="mass model"):
        fit_positions(table, out, "nfw", overwrite=True)
    assert (out / "posterior.nc").exists()


def test_bad_input():
    with pytest.raises(InputError, match="from the lens galaxy"):
        fit_positions(Positions([101, 99], [50, 50], 0.01))
    double = Positions([1.3, -0.7], [0, 0], 0.01)
    for options in ({"centre_sigma": 0}, {"priors": "flat"}, {"fixed": {"q": 1}}):
        with pytest.raises(InputError):
            positions_model(double, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "b"), [("rxj1131", 1.84), ("pg1115", 1.143), ("b1422", 0.763)])
def test_published_quads(shared_data, name, b):
    fit = fit_positions(shared_data / "quasars" / f"{name}.csv", None, "piep", 0.049, seed=1)
    print(name, fit.summary["parameters"]["einstein_radius"], fit.summary["log_evidence"])
    assert fit.status == 0
    assert fit.summary["parameters"]["einstein_radius"]["mean"] == pytest.approx(b, abs=0.02)


@pytest.mark.slow
def test_positions_that_no_lens_fits_are_flagged():
    scattered = Positions([1.0, 0.4, -0.3, 1.6], [0.2, 0.1, -1.1, 0.9], 0.01)
    fit = fit_positions(scattered, live_points=40, seed=0, progress=False)
    assert fit.status == 3
    assert any("No lens" in warning for warning in fit.summary["warnings"])


@pytest.mark.slow
def test_the_spread_posterior_is_the_image_plane_one_reweighted(shared_data):
    seen = Positions.read(shared_data / "quasars" / "rxj1131.csv")
    image, spread = (
        fit_positions(seen, None, "piep", 1.0, likelihood=kind, priors="paper", seed=0)
        for kind in ("image", "spread")
    )
    q, paper = (fit.trace["posterior"]["q"].values[0] for fit in (image, spread))
    weights = [np.abs(lens.magnification(seen.x, seen.y)).prod() for lens in image.lenses()]
    reweighted = np.quantile(q, 0.5, weights=weights, method="inverted_cdf")
    print(
        f"median q: {np.median(q):.3f}, spread {np.median(paper):.3f}, reweighted {reweighted:.3f}"
    )
    assert "log_evidence" not in spread.summary
    assert np.median(paper) - np.median(q) > 0.05
    assert reweighted == pytest.approx(np.median(paper), abs=0.03)
