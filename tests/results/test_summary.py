import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from pymc_lens.results.convergence import verdict
from pymc_lens.results.summary import parameters


def tree(diverging=None, **variables):
    dims = ("chain", "draw", "image")
    groups = {"posterior": xr.Dataset({k: (dims[: v.ndim], v) for k, v in variables.items()})}
    if diverging is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": (dims[: diverging.ndim], diverging)})
    return xr.DataTree.from_dict(groups)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape or (4, 1000))


@given(st.floats(0, 180))
def test_angles_are_east_of_north_and_wrap(angle):
    # x runs west, so the major axis points along (-sin, cos).
    drawn = np.radians(angle + 2 * normal(4, 200))
    t = np.arctan2(np.cos(drawn), -np.sin(drawn))
    cos, sin = np.cos(2 * t), np.sin(2 * t)
    block = parameters(tree(e1=cos / 3, e2=sin / 3, gamma1=0.1 * cos, gamma2=0.1 * sin))
    assert block["axis_ratio"]["mean"] == pytest.approx(0.5)
    assert block["shear"]["mean"] == pytest.approx(0.1)
    for row in (block["position_angle"], block["shear_angle"]):
        assert 0 <= row["mean"] < 180
        assert abs((row["mean"] - angle + 90) % 180 - 90) < 0.3
        assert row["sd"] == pytest.approx(2, rel=0.1)
        assert row["q16"] < row["mean"] < row["q84"]
        assert row["r_hat"] < 1.02 and row["ess_bulk"] > 500


def test_statistics_units_and_labels():
    trace = tree(einstein_radius=1.5 + 0.1 * normal(), quasar_flux=normal(4, 1000, 2))
    trace["posterior"].coords["image"] = ["A", "B"]
    trace["posterior"]["atoms"] = xr.DataArray(normal(4, 1000, 101), dims=("chain", "draw", "k"))
    block = parameters(trace, flux_unit="e/s")
    assert list(block) == ["einstein_radius", "quasar_flux[A]", "quasar_flux[B]"]
    assert [row["unit"] for row in block.values()] == ["arcsec", "e/s", "e/s"]
    found = [block["einstein_radius"][key] for key in ("mean", "sd", "q16", "q97.5")]
    assert found == pytest.approx([1.5, 0.1, 1.4, 1.696], abs=0.01)
    assert block["einstein_radius"]["mcse_mean"] == pytest.approx(0.1 / 4000**0.5, rel=0.1)


def test_constant_and_broken_draws_give_strict_json():
    block = parameters(tree(a=np.full((4, 50), 0.1), b=np.full((4, 50), np.nan)))
    block |= parameters(tree(c=normal(4, 1)))
    json.dumps(block, allow_nan=False)
    assert (block["a"]["mean"], block["a"]["sd"], block["a"]["r_hat"]) == (0.1, 0, None)
    assert block["b"]["mean"] is block["c"]["ess_bulk"] is None


def test_the_axis_ratio_says_what_it_is_of():
    trace = tree(e1=normal() / 50, e2=normal() / 50)
    kinds = [parameters(trace, mass=mass)["axis_ratio"]["of"] for mass in ("piep", "epl")]
    assert kinds == ["potential", "mass"]


def test_only_the_named_variables_count():
    trace = tree(einstein_radius=normal(), sky=normal() + np.arange(4)[:, None])
    assert verdict(trace).converged and verdict(trace).reasons == ()
    assert not verdict(trace, ["einstein_radius", "sky"]).converged


@pytest.mark.parametrize(
    ("draws", "reason"),
    [
        (normal() + [[0], [0], [0], [0.5]], "R-hat"),
        (lfilter([1], [1, -0.9], normal()), "ESS"),
        (normal(3, 1000), "4 chains"),
        (normal(1, 4000), "4 chains"),
        (np.ones((4, 1000)), "never moved"),
        (np.ones((4, 1000)) * np.arange(4)[:, None], "R-hat"),
        (np.where(normal() > 3, np.nan, normal(seed=1)), "not finite"),
    ],
)
def test_each_failure_has_its_reason(draws, reason):
    found = verdict(tree(einstein_radius=draws))
    assert not found.converged and not found.enough
    assert reason in " ".join(found.reasons)


@pytest.mark.parametrize(("count", "converged"), [(19, True), (20, False)])
def test_divergences_must_stay_under_half_a_percent(count, converged):
    diverging = np.zeros((4, 1000, 2), bool)
    diverging[0, :count, 1] = True
    assert verdict(tree(diverging, einstein_radius=normal())).converged == converged


def test_a_lower_goal_stops_sampling_and_never_converges():
    found = verdict(tree(einstein_radius=normal(4, 70, seed=3)), ess_goal=100)
    assert found.enough and not found.converged
    higher = verdict(tree(einstein_radius=normal()), ess_goal=10_000)
    assert higher.converged and not higher.enough


@pytest.mark.parametrize(("effective", "converged"), [(900, True), (200, False)])
def test_nested_sampling_is_judged_by_its_weights(effective, converged):
    trace = tree(einstein_radius=normal(1, 4000))
    trace.attrs["effective_draws"] = effective
    found = verdict(trace)
    assert (found.converged, found.ess_bulk, found.r_hat) == (converged, effective, None)
