import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.gradient import verify_grad
from scipy import signal

import pymc_lens as pl
from pymc_lens.imaging.render import Renderer
from pymc_lens.numerics.grid import Grid

GRID = Grid.regular((20, 31), 0.1)


def lopsided(rows, columns):
    kernel = np.random.default_rng(0).uniform(0, 1, (rows, columns))
    kernel[rows // 2, columns // 2] = 20
    return pl.PSF(kernel)


class Blob(pl.Light):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def brightness(self, x, y):
        return np.exp(-((x - self.x) ** 2 + (y - self.y) ** 2) / 0.02)


@pytest.mark.parametrize("size", [(3, 5), (7, 11), (15, 13)])
def test_one_bright_pixel_gives_the_psf_and_not_its_half_turn(size):
    renderer = Renderer(GRID, lopsided(*size))
    light = np.zeros(renderer.rays.grid.shape)
    light[10 + size[0] // 2, 15 + size[1] // 2] = 1 / GRID.pixel_area
    rows, columns = (slice(m - n // 2, m + n // 2 + 1) for m, n in zip((10, 15), size, strict=True))
    point = renderer.render(pl.PointSources(*GRID.to_sky(15, 10), 1.0))
    for image in (renderer.blur(light), point):
        np.testing.assert_allclose(image[rows, columns], renderer.psf.kernel, atol=1e-9)


@given(st.integers(0, 35), st.integers(0, 35), st.integers(0, 6))
def test_blur_is_a_plain_convolution_for_any_reach_and_margin(rows, columns, margin):
    renderer = Renderer(GRID, lopsided(2 * rows + 1, 2 * columns + 1), margin=margin)
    light = np.random.default_rng(1).normal(size=renderer.rays.grid.shape)
    whole = signal.convolve(light, renderer.kernel, mode="full")
    top, left = renderer.margins + (rows, columns)
    expected = whole[top : top + 20, left : left + 31]
    np.testing.assert_allclose(renderer.blur(light), expected, atol=1e-13)


@pytest.mark.parametrize("size", [5, 15])
@pytest.mark.parametrize("supersampling", [1, 2, 3])
def test_light_outside_the_frame_blurs_in_and_does_not_wrap(size, supersampling):
    psf, source = lopsided(size, size), Blob(1.6, 0.2)
    image = Renderer(GRID, psf, supersampling).render(source)
    wide = Renderer(GRID.window(-20, -20, (60, 71)), psf, supersampling).render(source)
    np.testing.assert_allclose(image, wide[20:40, 20:51], atol=1e-15)
    assert image[:, -1].max() > 1e-4 and np.abs(image[:, 0]).max() < 1e-15


@pytest.mark.parametrize("step", np.arange(0, 1, 0.1))
def test_a_stepped_star_keeps_its_flux_and_centroid(step):
    x, y = Grid.regular((9, 9), 1.0).coordinates()
    renderer = Renderer(GRID, pl.PSF(np.exp(-(x**2 + y**2) / 1.5)))
    image = renderer.render(pl.PointSources(*GRID.to_sky(15 + step, 10 - step), 3.0))
    row, column = np.indices(GRID.shape)
    assert image.sum() == pytest.approx(3.0, rel=1e-4)
    assert np.average(column, weights=image) == pytest.approx(15 + step, abs=1e-3)
    assert np.average(row, weights=image) == pytest.approx(10 - step, abs=1e-3)


@pytest.mark.parametrize("size", [5, 15])
def test_gradients(size):
    renderer = Renderer(GRID, lopsided(size, size), 2, margin=1)

    def image(p):
        stars = pl.PointSources([p[0], 1.53], [p[1], -0.9], [p[2], 1.0])
        return renderer.render(Blob(p[3], p[1]) + stars + pl.Sky(p[4]))

    point = np.array([0.13, 0.27, 2.0, 1.3, 0.5])
    verify_grad(image, [point], rng=np.random.default_rng(0), mode="FAST_COMPILE")
