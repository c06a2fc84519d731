import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.points import PointSources
from pymc_lens.imaging.psf import PSF, as_psf


def gaussian(shape, sigma, dx=0.0, dy=0.0):
    """A Gaussian integrated over each pixel, at (dx, dy) from the middle of the frame."""
    down, across = (
        np.diff(ndtr((np.arange(n + 1) - n / 2 - shift) / width))
        for n, shift, width in zip(shape, (dy, dx), np.broadcast_to(sigma, 2)[::-1], strict=True)
    )
    return np.outer(down, across)


def moments(kernel):
    row, column = np.indices(kernel.shape) - (np.array(kernel.shape)[:, None, None] - 1) / 2
    at = np.array([column.ravel(), row.ravel()])
    return at @ kernel.ravel(), np.cov(at, aweights=np.maximum(kernel, 0).ravel(), ddof=0)


@pytest.mark.parametrize("factor", [2, 0.9, 1e-20])
def test_a_centred_psf_changes_only_its_sum(factor):
    image = np.random.default_rng(0).uniform(size=(5, 7))
    image[2, 3] = 2
    given = factor * image
    np.testing.assert_allclose(as_psf(given).kernel, image / image.sum(), rtol=1e-14)
    assert np.array_equal(given, factor * image)


@pytest.mark.parametrize(
    "image", [np.zeros((5, 5)), -np.ones((3, 3)), np.full((9, 9), np.nan), np.ones(5), [[]]]
)
def test_an_empty_psf_is_refused(image):
    with pytest.raises(InputError, match="PSF"):
        as_psf(image)


@given(
    st.tuples(st.integers(22, 27), st.integers(22, 27)),
    st.sampled_from([1, 2, 3, 4, 2.6, 0.9, 8]),
    st.floats(1.0, 2.0),
    st.floats(-2.0, 2.0),
)
def test_any_size_sampling_and_offset_give_the_same_kernel(sides, oversampling, dx, dy):
    shape = tuple(int(side * oversampling) for side in sides)
    image = gaussian(shape, 1.4 * oversampling, dx * oversampling, dy * oversampling)
    psf = PSF(image, oversampling)
    assert np.abs(moments(psf.kernel)[0]).max() < 1e-3
    np.testing.assert_allclose(psf.kernel, gaussian(psf.kernel.shape, 1.4), atol=2e-4)
    assert np.array_equal(psf.kernel, psf.fine[:: psf.oversampling, :: psf.oversampling])


@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_an_even_psf_may_be_centred_on_a_corner_or_a_pixel(shift):
    kernel = PSF(gaussian((16, 20), 1.2, shift, shift)).kernel
    assert np.abs(moments(kernel)[0]).max() < 1e-3
    np.testing.assert_allclose(kernel, gaussian(kernel.shape, 1.2), atol=1e-3)


def test_an_oversampled_psf_is_summed_in_pixels_and_keeps_its_fine_samples():
    image = gaussian((33, 33), 2.0)
    psf = PSF(image, oversampling=3)
    np.testing.assert_allclose(psf.kernel, image.reshape(11, 3, 11, 3).sum((1, 3)), atol=1e-12)
    np.testing.assert_allclose(
        psf.fine[::3, 1::3], gaussian((11, 11), 2 / 3, -1 / 3)[:, :-1], atol=1e-9
    )


@pytest.mark.parametrize(("side", "oversampling"), [(16, 1), (32, 2), (45, 3), (60, 4)])
def test_a_stepped_star_lands_right_with_an_even_or_oversampled_psf(side, oversampling):
    psf = PSF(gaussian((side, side), 1.1 * oversampling), oversampling)
    data = Imaging(np.zeros((25, 31)), psf, pixel_scale=1.0)
    for step in np.arange(0, 1, 0.1):
        image = data.render(PointSources(step, -step, 1.0))
        np.testing.assert_allclose(moments(image)[0], [step, -step], atol=1e-3)


def test_fwhm():
    assert PSF(gaussian((41, 41), 4.0)).fwhm == pytest.approx(2.355 * 4, rel=0.02)


def test_a_transformation_moves_the_second_moments_as_it_should():
    psf = PSF(gaussian((31, 31), (2.5, 1.6)))
    c, s = np.cos(0.5), np.sin(0.5)
    matrix = 1.2 * np.array([[1.1, -0.05], [-0.05, 0.9]]) @ [[c, -s], [s, c]] / (1 - 0.0125) ** 0.5
    changed = psf.transformed(scale=1.2, angle=0.5, shear=(0.1, -0.05), blur=0.3)
    expected = matrix @ moments(psf.kernel)[1] @ matrix.T + 0.09 * np.eye(2)
    np.testing.assert_allclose(moments(changed.kernel)[1], expected, atol=0.01)
    np.testing.assert_allclose(psf.transformed().kernel, psf.kernel, atol=1e-12)


def star(seed, flux, dx=0.3, dy=-0.4):
    noise = np.random.default_rng(seed).normal(size=(45, 48))
    return 20 + noise + flux * profile((45, 48), dx, dy)


def profile(shape, dx=0.0, dy=0.0):
    return 0.8 * gaussian(shape, 1.3, dx, dy) + 0.2 * gaussian(shape, 3.5, dx, dy)


def test_a_star_loses_its_sky_neighbours_and_bad_pixels():
    image = star(0, 3e4) + 5e4 * profile((45, 48), 16, 15)
    image[5:9, 3], image[22, 30] = np.nan, np.nan
    kernel = as_psf(image).kernel
    np.testing.assert_allclose(kernel, profile(kernel.shape), atol=1.5e-3)
    assert np.abs(moments(kernel)[0]).max() < 0.3


def test_a_star_is_known_by_its_sky_alone():
    kernel = as_psf(star(1, 3e4)).kernel
    np.testing.assert_allclose(kernel, profile(kernel.shape), atol=1e-3)


def test_a_saturated_star_is_refused_alone_and_harmless_in_a_stack():
    saturated = np.minimum(star(2, 1e6), 8e3)
    with pytest.raises(InputError, match="saturated"):
        PSF.from_stars([saturated])
    kernel = PSF.from_stars([saturated, star(3, 2e4, -0.2, 0.1), star(4, 1e4)]).kernel
    np.testing.assert_allclose(kernel, profile(kernel.shape), atol=1e-3)


def test_blank_sky_is_no_star():
    with pytest.raises(InputError, match="no star"):
        as_psf(star(5, 0))


def test_the_public_kernels_come_through_unchanged(shared_data):
    for path in shared_data.glob("**/psf.fits"):
        image = fits.getdata(path).astype(float)
        np.testing.assert_allclose(as_psf(image).kernel, image / image.sum(), rtol=1e-12)


def test_real_stars_agree_with_their_stack(shared_data):
    saturated, *stars = map(fits.getdata, sorted(shared_data.glob("rxj1131_f814w/stars/*")))
    with pytest.raises(InputError, match="saturated"):
        PSF.from_stars([saturated])
    stack = PSF.from_stars([saturated, *stars]).kernel
    for image in stars:
        assert np.abs(PSF.from_stars([image]).kernel - stack).max() < 0.12 * stack.max()
