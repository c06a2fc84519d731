import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from pymc_lens.atoms.source import AtomSource
from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.inference import nested
from pymc_lens.inference.nested import sample_nested

DATA = np.array([0.8, 1.9, 1.1])
BLANK = Imaging(np.eye(12), np.ones((1, 1)), sigma=1.0, pixel_scale=0.1)
QUICK = {"live_points": 40, "draws": 50, "seed": 1, "progress": False}


def hierarchy(data=DATA):
    """A model, and its evidence: a normal hierarchy, and an angle with its mode at the seam."""
    with pm.Model(coords={"group": list("abc")}) as model:
        mean = pm.Normal("mean", 0, 2, initval=1.0)
        levels = pm.Normal("levels", mean, 1, dims="group")
        pm.Deterministic("total", levels.sum())
        pm.Normal("y", levels, 0.3, observed=pm.Data("data", data))
        pm.Potential("turn", 8 * pt.cos(pm.Uniform("angle", 0, 2 * np.pi)))
    return model, stats.multivariate_normal.logpdf(data, cov=4 + 1.09 * np.eye(3)) + np.log(
        special.i0(8)
    )


def test_known_evidence_and_posterior():
    model, exact = hierarchy()
    with model:
        trace = sample_nested(live_points=200, periodic=["angle"], seed=0, progress=False)
    assert abs(trace.attrs["log_evidence"] - exact) < 3 * trace.attrs["log_evidence_sd"] < 0.8
    draws, precision = trace["posterior"], 1 / 4 + 3 / 1.09
    assert draws["mean"].mean() == pytest.approx(DATA.sum() / 1.09 / precision, abs=0.08)
    assert draws["mean"].std() == pytest.approx(precision**-0.5, rel=0.1)
    assert (draws["angle"] < np.pi).mean() == pytest.approx(0.5, abs=0.08)
    np.testing.assert_allclose(draws["total"], draws["levels"].sum("group"))
    assert list(draws["group"]) == list("abc")


def test_an_interrupted_run_resumes_to_the_same_draws(tmp_path, monkeypatch):
    (model, _), path = hierarchy(), tmp_path / "run"
    unbroken, evaluate, calls = sample_nested(model, **QUICK), nested._evaluate, iter(range(10**6))

    def interrupted(key, unit):
        if next(calls) == 5000:
            raise KeyboardInterrupt
        return evaluate(key, unit)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupted.__module__, interrupted.__qualname__ = nested.__name__, "_evaluate"
        patch.setattr(nested, "_evaluate", interrupted)
        patch.setattr(nested, "_SAVE_SECONDS", 0.02)
        sample_nested(model, checkpoint=path, **QUICK)
    for _ in ("unfinished", "finished"):
        assert sample_nested(model, checkpoint=path, **QUICK).identical(unbroken)
    with pytest.raises(InputError, match="other data"):
        sample_nested(hierarchy(DATA + 0.1)[0], checkpoint=path, **QUICK)
    path.write_text("notes")
    with pytest.raises(InputError, match="not a checkpoint"):
        sample_nested(model, checkpoint=path, **QUICK)
    assert path.read_text() == "notes"


def test_a_process_pool():
    model, exact = hierarchy()
    attrs = sample_nested(model, cores=2, **QUICK).attrs
    assert abs(attrs["log_evidence"] - exact) < 3 * attrs["log_evidence_sd"]


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (lambda: pm.Flat("x"), "improper"),
        (lambda: pm.HalfFlat("x"), "improper"),
        (lambda: pm.VonMises("x", 0, 1), "inverse CDF"),
        (lambda: AtomSource("x", BLANK, pixels=8, pixel_scale=0.1), "atom source"),
        (lambda: pm.Normal("x"), "no likelihood"),
    ],
)
def test_models_without_an_evidence_are_refused(prior, cause):
    with pm.Model(), pytest.raises(InputError, match=cause):
        prior()
        sample_nested()


@pytest.mark.slow
def test_the_error_matches_the_scatter():
    model, exact = hierarchy()
    runs = [sample_nested(model, **QUICK | {"seed": seed}).attrs for seed in range(30)]
    errors, sd = np.array([[run["log_evidence"] - exact, run["log_evidence_sd"]] for run in runs]).T
    print(f"bias {errors.mean():.3f}, scatter {errors.std(ddof=1):.3f}, stated {sd.mean():.3f}")
    assert abs(errors.mean()) < 3 * sd.mean() / np.sqrt(len(runs))
    assert 0.7 < errors.std(ddof=1) / sd.mean() < 1.3
