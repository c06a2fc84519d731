"""The atom step against posteriors that are computed without it."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, signal, stats

import pymc_lens as pl

PSF = np.array([[0.02, 0.1, 0.03], [0.15, 0.5, 0.05], [0.01, 0.1, 0.04]])
OBSERVED = np.array([[1, 4, 0, -2], [9, 22, 6, 3], [5, 14, 10, 0], [0, 3, 10, 2]]) / 10
WHERE = np.outer([1, 3, 3, 1], [2, 3, 2, 1]) / 64


def sample(draws):
    options = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=60, chains=1, random_seed=1, **options).posterior.isel(chain=0)


def assert_mean(draws, expected, error=0.0):
    sd = np.hypot(az.mcse(1.0 * draws[None]), error)
    assert sd < 0.06 * max(abs(expected), draws.std())
    assert draws.mean() == pytest.approx(expected, abs=4 * sd)


def test_with_no_data_it_returns_the_prior():
    counts, faints = [6, 4, 3, 2], [1, 2, 4, 8]
    x = 0.1 * np.arange(-9, 10)
    where = np.outer(np.ones(19), np.exp(x))
    with pm.Model():
        laws = {"count": counts, "count_shape": 5, "faint": faints, "bright": 20, "tail": 0.5}
        pl.AtomSource("s", pixels=19, pixel_scale=0.1, widths=4, where=where, capacity=100, **laws)
        chain = sample(2500)["s"].values
        direct = pm.sample_prior_predictive(2500, random_seed=0).prior["s"].values[0]
    for atoms in (chain, direct):
        xs, ys, width, flux = np.moveaxis(atoms, -1, 0)
        for level, (count, faint) in enumerate(zip(counts, faints, strict=True)):
            own = np.isclose(width, 0.1 * 2**level)
            mean, _ = integrate.quad(
                lambda f, s=faint: np.exp(-f / 20) / np.sqrt(1 + f / s), 0, 900
            )
            assert_mean(own.sum(axis=1), count)
            assert_mean(own.sum(axis=1) == 0, stats.nbinom(5, 5 / (5 + count)).pmf(0))
            assert_mean((own * flux).sum(axis=1), count * mean)
            assert_mean((own * xs).sum(axis=1), count * np.average(x, weights=np.exp(x)))
            assert_mean((own * ys**2).sum(axis=1), count * 1.9**2 / 12)


def spline(u):
    u = np.abs(u)
    return (np.maximum(2 - u, 0) ** 3 - 4 * np.maximum(1 - u, 0) ** 3) / 6


def prior_draws(one_pixel, size=500_000):
    """Blurred fluxes on 4×4 pixels, straight from the prior's definition, and more of each draw."""
    rng, images, counts = np.random.default_rng(0), np.zeros((size, 4, 4)), np.zeros(size)
    for h in [1] if one_pixel else [1, 2]:
        count = rng.poisson(2, size)
        total, pixel = count.sum(), np.arange(4) + 0.5
        cell = np.divmod(rng.choice(16, total, p=WHERE.ravel()), 4)
        place = (cell + rng.uniform(size=(2, total)))[..., None]
        node, part = np.divmod(place / h, 1)
        shape = ((1 - part) * spline(pixel / h - node) + part * spline(pixel / h - node - 1)) / h
        y, x = np.abs(place - pixel) < 0.5 if one_pixel else shape
        flux = rng.exponential(4.0, total)
        flux = flux if one_pixel else np.minimum(flux, 2 * rng.pareto(0.5, total))
        np.add.at(images, np.repeat(np.arange(size), count), (flux * y.T * x.T[:, None]).T)
        counts += count
    blurred = signal.fftconvolve(images, PSF[None], mode="same", axes=(1, 2))
    return blurred, images, counts, rng.normal(0, 0.3, size)


def likelihood(flux):
    sd = np.sqrt(0.4**2 + 0.5**2 * np.maximum(flux, 0))
    return np.exp(-np.sum(0.5 * ((OBSERVED - flux) / sd) ** 2 + np.log(sd), axis=(1, 2)))


def tiny_model(one_pixel, offset=0.0):
    data = pl.Imaging(OBSERVED, psf=pl.PSF.from_fine(PSF, 1), pixel_scale=1.0, sigma=0.4)
    grid = {"pixels": 4, "pixel_scale": 1.0, "widths": 1 if one_pixel else 2, "where": WHERE}
    laws = {"count": 2, "count_shape": np.inf, "faint": 2.0, "bright": 4.0}
    source = pl.AtomSource("s", one_pixel=one_pixel, capacity=40, **grid, **laws)
    flux = data.render(source + pl.Sky(pm.Normal("sky", 0, 0.3))) + offset
    pl.ImageNoise("image", flux, data, sigma_b=0.5)
    return source


@pytest.mark.parametrize("one_pixel", [False, True])
def test_it_matches_importance_sampling_on_a_tiny_grid(one_pixel):
    blurred, sources, counts, sky = prior_draws(one_pixel)
    weights = likelihood(blurred + sky[:, None, None])
    weights /= weights.sum()
    with pm.Model():
        source = tiny_model(one_pixel)
        draws = sample(5000)
    images = np.array([source.draw(table) for table in draws["s"].values])

    def summaries(images, counts, sky):
        return counts, sky, sky**2, images.sum(axis=(1, 2)), images[:, 1, 1], images[:, 2, 2] ** 2

    sampled = summaries(images, (draws["s"].values[..., 3] > 0).sum(axis=1), draws["sky"].values)
    for ours, theirs in zip(sampled, summaries(sources, counts, sky), strict=True):
        mean = weights @ theirs
        assert_mean(ours, mean, np.sqrt(weights**2 @ (theirs - mean) ** 2))


def test_a_bayes_factor_matches_direct_integration():
    blurred, _, _, sky = prior_draws(one_pixel=False)
    slant = np.outer(np.ones(4), [-1.0, -0.3, 0.3, 1.0])
    low, high = (likelihood(blurred + sky[:, None, None] + k * slant) for k in (0, 1))
    expected = np.log(high.mean() / low.mean())
    error = np.std(high / high.mean() - low / low.mean()) / np.sqrt(len(low))
    with pm.Model() as model:
        weight = pm.Data("weight", 0.0)
        tiny_model(one_pixel=False, offset=weight * slant)
    start = {"s": np.pad([[0.0, 0.0, 1.0, 5.0]], ((0, 39), (0, 0)))}
    found = pl.path_bayes_factor(model, weight, start, nodes=3, progress=False)
    assert abs(expected) > 1 and found.sd < 0.3
    assert found.mean == pytest.approx(expected, abs=3 * np.hypot(found.sd, error))
