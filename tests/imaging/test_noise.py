import numpy as np
import pymc as pm
import pytest
from pytensor.gradient import verify_grad
from scipy import stats

import pymc_lens as pl
from pymc_lens.imaging.correlation import correlated_noise, measure_correlation, whitening

DRIZZLED = np.outer([0, 0.3, 1, 0.3, 0], [0, 0.25, 1, 0.25, 0])
SHAPE = (7, 9)


def imaging(correlation=None):
    rng = np.random.default_rng(0)
    return pl.Imaging(
        rng.normal(size=SHAPE),
        psf=np.ones((1, 1)),
        pixel_scale=0.1,
        sigma=rng.uniform(0.5, 1, SHAPE),
        mask=rng.uniform(size=SHAPE) < 0.2,
        correlation=correlation,
    )


def dense(correlation, mask):
    pixels = np.argwhere(~mask)
    lags = pixels[:, None] - pixels[None, :] + 12
    return np.pad(correlation, 10)[lags[..., 0], lags[..., 1]]


def logp(flux, data, **noise):
    return pm.logp(pl.ImageNoise.dist(flux, data, **noise), data.image).sum()


def test_independent_pixels_follow_the_papers_variance_even_for_negative_flux():
    data, flux = imaging(), np.linspace(-5, 5, 63).reshape(SHAPE)
    sd = np.sqrt(4 * data.sigma**2 + 0.3**2 + 0.7**2 * np.maximum(flux, 0))
    expected = stats.norm(flux, sd).logpdf(data.image)[~data.mask].sum() / 10
    value = logp(flux, data, scale=2.0, sigma_a=0.3, sigma_b=0.7, temperature=10)
    assert value.eval(mode="FAST_COMPILE") == pytest.approx(expected, rel=1e-11)


def test_correlated_pixels_match_a_dense_gaussian():
    data = imaging(DRIZZLED)
    sd = data.sigma[~data.mask]
    covariance = dense(DRIZZLED, data.mask) * np.outer(sd, sd)
    flux = np.zeros(SHAPE)
    flux[~data.mask] = data.image[~data.mask] + 0.2 * sd
    expected = stats.multivariate_normal(cov=covariance).logpdf(0.2 * sd)
    assert logp(flux, data).eval(mode="FAST_COMPILE") == pytest.approx(expected, abs=0.05)
    matrix = whitening(DRIZZLED, data.mask).toarray()[~data.mask.ravel()][:, ~data.mask.ravel()]
    whitened = matrix @ dense(DRIZZLED, data.mask) @ matrix.T
    np.testing.assert_allclose(whitened, np.eye(len(sd)), atol=0.04)


def test_an_impossible_model_has_no_density():
    assert logp(np.full(SHAPE, np.nan), imaging()).eval(mode="FAST_COMPILE") == -np.inf


@pytest.mark.parametrize("correlation", [None, DRIZZLED])
def test_gradients(correlation):
    data = imaging(correlation)
    verify_grad(
        lambda flux, p: logp(flux, data, scale=p[0], sigma_a=p[1], sigma_b=p[2]),
        [np.linspace(-1.01, 3, 63).reshape(SHAPE), np.array([0.8, 0.3, 0.5])],
        rng=np.random.default_rng(0),
        mode="FAST_COMPILE",
    )


def test_predictive_draws_have_the_noise_covariance():
    data = imaging(DRIZZLED)
    with pm.Model():
        pl.ImageNoise("image", np.ones(SHAPE), data)
        draws = pm.sample_prior_predictive(4000, random_seed=0).prior_predictive["image"]
    np.testing.assert_allclose(draws["image_x"], np.linspace(-0.4, 0.4, 9), atol=1e-12)
    standardised = (draws.values[0] - 1)[:, ~data.mask] / data.sigma[~data.mask]
    np.testing.assert_allclose(np.cov(standardised.T), dense(DRIZZLED, data.mask), atol=0.09)


def test_correlation_is_measured_despite_smooth_light_and_a_mask():
    rng = np.random.default_rng(0)
    row, column = np.indices((150, 150))
    light, mask = 0.7 * np.sin(row / 15), np.hypot(row - 70, column - 80) < 30
    noise = correlated_noise(DRIZZLED, (150, 150), rng)
    np.testing.assert_allclose(measure_correlation(noise + light, mask), DRIZZLED, atol=0.03)
    assert measure_correlation(rng.normal(size=(150, 150)), mask) is None


def test_zero_noise_is_refused():
    data = pl.Imaging(np.ones(SHAPE), psf=np.ones((1, 1)), pixel_scale=0.1)
    with pytest.raises(pl.InputError, match="noise is zero"):
        pl.ImageNoise.dist(np.ones(SHAPE), data)
