import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import special, stats

from pymc_lens.errors import InputError
from pymc_lens.inference.compare import compare, format_comparison
from pymc_lens.inference.evidence import NoEvidence, log_evidence
from pymc_lens.inference.labels import find_groups
from pymc_lens.inference.savage_dickey import savage_dickey
from pymc_lens.store.files import write_json
from pymc_lens.store.trace import save_trace

TIMES = np.random.default_rng(0).exponential(1.0, (3, 80))


def tree(attrs=None, **draws):
    variables = {
        name: (("chain", "draw", *(f"{name}_{axis}" for axis in range(values.ndim - 2))), values)
        for name, values in draws.items()
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), "posterior": xr.Dataset(variables)})


def chains(rng, shape, correlation=0.5):
    """Standard normal draws that correlate along the second axis, as a sampler's do."""
    draws = rng.standard_normal(shape)
    for index in range(1, shape[1]):
        fresh = np.sqrt(1 - correlation**2) * draws[:, index]
        draws[:, index] = correlation * draws[:, index - 1] + fresh
    return draws


def rates(rng):
    """80 rates with skewed gamma posteriors: the model, exact draws and the evidence."""
    with pm.Model() as model:
        pm.Exponential("times", pm.Gamma("rate", 2, 1, shape=80), observed=TIMES)
    rate = 1 + TIMES.sum(axis=0)
    draws = special.gammaincinv(5, special.ndtr(chains(rng, (4, 1000, 80)))) / rate
    return model, tree(rate=draws), np.sum(special.gammaln(5) - 5 * np.log(rate))


def test_known_evidence_of_80_parameters():
    model, trace, exact = rates(np.random.default_rng(0))
    found = log_evidence(model, trace, seed=0, progress=False)
    assert abs(found.mean - exact) < 3 * found.sd < 0.3
    assert trace.attrs["log_evidence"] == found.mean
    with pytest.raises(NoEvidence, match="at least 900"):
        log_evidence(model, trace.isel(draw=slice(100)))
    trace["posterior"]["rate"][0, :, 3] *= 5
    with pytest.raises(NoEvidence, match="disagree on 'rate'"):
        log_evidence(model, trace)


@pytest.mark.parametrize(("gap", "shuffled"), [(1.0, False), (1.0, True), (0.1, True)])
def test_components_that_swap_labels(gap, shuffled):
    """The posterior is six normal modes, apart or overlapping, of which chains see one or all."""
    rng, modes = np.random.default_rng(1), gap * np.array([[-1, 0, 1], [0.5, -1, 0]])
    orders = np.array([[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]])
    with pm.Model() as model:
        point = pt.stack([pm.Normal("x", shape=3), pm.Normal("size", shape=3)])
        pm.Normal("unrelated", [1, 2, 3], 1)
        misses = (point[:, None] - modes[:, orders]) / 0.1
        pm.Potential("fit", pt.logsumexp(-(misses**2).sum(axis=(0, 2)) / 2))
    exact = np.log(6) + np.sum(stats.norm.logpdf(modes, 0, 1.01**0.5) + np.log(0.02 * np.pi) / 2)
    seen = orders[rng.integers(6, size=(4, 400)) * shuffled]
    x, size = (modes[:, seen] + 0.1 * 1.01**0.5 * rng.standard_normal((2, 4, 400, 3))) / 1.01
    trace = tree(x=x, size=size, unrelated=rng.normal([1, 2, 3], 1, (4, 400, 3)))
    found = log_evidence(model, trace, proposals=2000, seed=0, progress=False)
    assert abs(found.mean - exact) < 3 * found.sd < 0.1


def test_numbered_scalars_are_components_too():
    names = ["knot1_x", "knot1_flux", "knot2_x", "knot2_flux", "e1", "e2"]

    def logp(v):
        return v[0] * v[1] ** 2 + v[2] * v[3] ** 2 + v[4] - v[5]

    indices = {name: np.array(index) for index, name in enumerate(names)}
    [group] = find_groups(logp, np.random.default_rng(0).normal(size=(3, 6)), indices, {})
    assert group.tolist() == [[1, 0], [3, 2]]


@pytest.mark.slow
def test_the_error_matches_the_scatter():
    errors = []
    for seed in range(25):
        model, trace, exact = rates(np.random.default_rng(seed))
        found = log_evidence(model, trace, seed=seed, progress=False)
        errors.append((found.mean - exact, found.sd))
    errors, sd = np.transpose(errors)
    print(f"bias {errors.mean():.3f}, scatter {errors.std(ddof=1):.3f}, stated {sd.mean():.3f}")
    assert abs(errors.mean()) < 3 * sd.mean() / np.sqrt(len(errors))
    assert 0.7 < errors.std(ddof=1) / sd.mean() < 1.3


def test_savage_dickey_value_and_scatter():
    with pm.Model() as model:
        pm.Normal("a"), pm.Normal("b"), pm.HalfNormal("size")
    exact, z = np.log(0.1 * 0.2) + 1 / 2, []
    for seed in range(30):
        a, b = np.moveaxis(chains(np.random.default_rng(seed), (4, 1000, 2)), 2, 0)
        found = savage_dickey(model, tree(a=0.1 + 0.1 * a, b=0.2 * b), {"a": 0, "b": 0})
        z.append((found.log_factor - exact) / found.sd)
    assert abs(np.mean(z)) < 0.6
    assert 0.7 < np.std(z) < 1.3
    limit = savage_dickey(model, tree(size=0.1 * abs(a)), {"size": 0})
    assert abs(limit.log_factor - np.log(0.1)) < 3 * limit.sd

    far = savage_dickey(model, tree(a=0.5 + 0.1 * a), {"a": 0})
    assert far.is_bound and str(far).startswith("ln B > ")
    assert 2 < far.log_factor < np.log(0.1) + 5**2 / 2


def fit(log_z, **attrs):
    known = {"log_evidence": log_z, "log_evidence_sd": 0.3, "fingerprint": "a", "temperature": 1.0}
    return tree(known | attrs, x=np.zeros((1, 2)))


def test_comparison(tmp_path):
    save_trace(tmp_path / "posterior.nc", fit(-1000.0))
    write_json(tmp_path / "summary.json", {"status": 3})
    table = compare({"round": tmp_path, "flat": fit(-1000.0 + np.log(3))})
    assert list(table.index) == ["flat", "round"]
    np.testing.assert_allclose(table["probability"], [0.75, 0.25])
    assert "-1.10 ± 0.42" in format_comparison(table)
    assert "round failed its own checks" in format_comparison(table)
    relative = {name: fit(z, evidence_reference="sie") for name, z in [("sie", 0.0), ("epl", 2.0)]}
    assert "ln Z" not in format_comparison(compare(relative))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (fit(0.0, fingerprint="b"), "different data or masks"),
        (fit(0.0, temperature=10.0), "temperatures"),
        (fit(0.0, evidence_reference="sie"), "relative to"),
        (tree(x=np.zeros((1, 2))), "no evidence"),
        ("absent", "absent"),
    ],
)
def test_unlike_fits_are_refused(other, cause):
    with pytest.raises(InputError, match=cause):
        compare({"one": fit(0.0), "other": other})
