"""The atom step against posteriors that are computed without it."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import pymc_lens as pl

PSF = np.array([[0.02, 0.1, 0.03], [0.15, 0.5, 0.05], [0.01, 0.1, 0.04]])


def sample(draws, **options):
    options |= {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(draws, tune=60, chains=1, random_seed=1, **options).posterior


def assert_mean(draws, expected, error=0.0):
    sd = np.hypot(az.mcse(draws[None]), error)
    assert sd < 0.05 * max(abs(expected), draws.std())
    assert draws.mean() == pytest.approx(expected, abs=4 * sd)


def test_with_no_data_it_returns_the_prior():
    with pm.Model():
        hyper = {"count": [6, 4, 3, 2], "count_shape": 5, "flux": [1, 2, 4, 8], "flux_shape": 6}
        pl.AtomSource("s", pixels=19, pixel_scale=0.1, widths=4, capacity=100, **hyper)
        chain = sample(3000)["s"].values[0]
        direct = pm.sample_prior_predictive(3000, random_seed=0).prior["s"].values[0]
    for atoms in (chain, direct):
        x, _, width, flux = np.moveaxis(atoms, -1, 0)
        for level, (count, typical) in enumerate(zip(hyper["count"], hyper["flux"], strict=True)):
            own = np.isclose(width, 0.1 * 2**level)
            assert_mean(own.sum(axis=1), count)
            assert_mean(own.sum(axis=1) == 0, stats.nbinom(5, 5 / (5 + count)).pmf(0))
            assert_mean((own * flux).sum(axis=1), count * typical * 6 / 5)
            assert_mean((own * x**2).sum(axis=1), count * 1.9**2 / 12)


def spline(u):
    u = np.abs(u)
    return (np.maximum(2 - u, 0) ** 3 - 4 * np.maximum(1 - u, 0) ** 3) / 6


def prior_images(rng, size, spacings, one_pixel):
    """Fluxes on 4×4 pixels, straight from the prior's definition, and the numbers of atoms."""
    images, counts = np.zeros((size, 4, 4)), np.zeros(size)
    for h in spacings:
        count = rng.poisson(1.5, size)
        place, pixel = rng.uniform(0, 4, (2, count.sum(), 1)), np.arange(4) + 0.5
        node, part = np.divmod(place / h, 1)
        shape = ((1 - part) * spline(pixel / h - node) + part * spline(pixel / h - node - 1)) / h
        x, y = np.abs(place - pixel) < 0.5 if one_pixel else shape
        flux = rng.exponential(4.0, (count.sum(), 1, 1))
        np.add.at(images, np.repeat(np.arange(size), count), flux * y[:, :, None] * x[:, None, :])
        counts += count
    return images, counts


@pytest.mark.parametrize("one_pixel", [False, True])
def test_it_matches_importance_sampling_on_a_tiny_grid(one_pixel):
    observed = np.array(
        [[0.1, 0.4, 0, -0.2], [0.9, 2.2, 0.6, 0.3], [0.5, 1.4, 1, 0], [0, 0.3, 1, 0.2]]
    )
    spacings = [1] if one_pixel else [1, 2]
    rng = np.random.default_rng(0)
    sources, counts = prior_images(rng, 400_000, spacings, one_pixel)
    sky, sigma_b = rng.normal(0, 0.3, len(counts)), 0.5
    flux = signal.fftconvolve(sources, PSF[None], mode="same", axes=(1, 2)) + sky[:, None, None]
    sd = np.sqrt(0.3**2 + sigma_b**2 * np.maximum(flux, 0))
    weights = np.prod(stats.norm.pdf(observed, flux, sd), axis=(1, 2))
    weights /= weights.sum()

    data = pl.Imaging(observed, psf=pl.PSF.from_fine(PSF, 1), pixel_scale=1.0, sigma=0.3)
    with pm.Model():
        shape = {"pixels": 4, "pixel_scale": 1.0, "widths": len(spacings), "one_pixel": one_pixel}
        fixed = {"count": 1.5, "flux": 4.0, "count_shape": np.inf, "flux_shape": np.inf}
        source = pl.AtomSource("s", capacity=40, **shape, **fixed)
        model = data.render(source + pl.Sky(pm.Normal("sky", 0, 0.3)))
        pl.ImageNoise("image", model, data, sigma_b=sigma_b)
        draws = sample(5000).isel(chain=0)
    images = np.array([source.draw(table) for table in draws["s"].values])

    def summaries(images, counts, sky):
        return counts, sky, sky**2, images.sum(axis=(1, 2)), images[:, 1, 1], images[:, 2, 2] ** 2

    sampled = summaries(images, (draws["s"].values[..., 3] > 0).sum(axis=1), draws["sky"].values)
    for ours, theirs in zip(sampled, summaries(sources, counts, sky), strict=True):
        mean = weights @ theirs
        assert_mean(ours, mean, np.sqrt(weights**2 @ (theirs - mean) ** 2))
