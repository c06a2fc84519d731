"""The PSF's refinement, on quasars drawn from a formula and not from a kernel."""

import numpy as np
import pytest
from scipy import ndimage

from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf import PSF
from pymc_lens.numerics.grid import Grid
from pymc_lens.prepare.psf import refine_psf

GRID = Grid.regular((96, 104), 0.05)
QUAD = np.array([[-1.013, 0.62, 900], [-1.09, -0.481, 700], [0.222, -1.19, 400], [0.93, 0.54, 200]])
DOUBLE = np.array([[-1.21, 0.533, 900], [0.77, -0.41, 400]])
SKY_NOISE = 0.01
WRONG = {"width": 1.35, "angle": 0.45, "ring": 1.5}


def response(dx, dy, width=1.1, angle=0.0, ring=1.0):
    """A core, a ring, a halo and four spikes, with a sum near 1."""
    r2 = dx**2 + dy**2
    core = 0.75 * np.exp(-r2 / 2 / width**2) / (2 * np.pi * width**2)
    halo = 0.2 / (2 * np.pi * 9) * (1 + r2 / 9) ** -1.5
    halo = halo + ring * 4e-4 * np.exp(-((r2**0.5 - 5) ** 2) / 2.5)
    u, v = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
    return core + halo + 0.02 / (60 + r2) * (np.exp(-(u**2) / 2.5) + np.exp(-(v**2) / 2.5))


def kernel(reach, **shape):
    row, column = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    return response(column, row, **shape)


def quasars(points, **shape):
    x, y = GRID.coordinates()
    return sum(f * response((x - px) / 0.05, (y - py) / 0.05, **shape) for px, py, f in points)


def lens(points, seed=0, reach=75, **shape):
    """The data, the quasars' true image, and a model of the rest that lacks the arc's knots."""
    rng = np.random.default_rng(seed)
    x, y = GRID.coordinates()
    r, phi = np.hypot(x, y), np.arctan2(y, x)
    arc = 0.4 * np.exp(-(((r - 1.15) / 0.15) ** 2)) * (1.3 - np.cos(phi))
    background = 0.05 + 2 * np.exp(-r / 0.25) + arc
    knots = ndimage.gaussian_filter(rng.normal(size=r.shape), 1.5)
    truth = quasars(points, **shape)
    clean = background + 0.1 * arc * knots / knots.std() + truth
    sigma = np.sqrt(SKY_NOISE**2 + clean / 2000)
    data = Imaging(clean + sigma * rng.normal(size=r.shape), kernel(reach), GRID, sigma)
    return data, truth, background


def drawn(psf, x, y, flux):
    row, column = np.indices(GRID.shape)
    image, k = np.zeros(GRID.shape), psf.oversampling
    for c, r, f in zip(*GRID.to_pixel(x, y), flux, strict=True):
        at = np.array([row - r, column - c]) * k + len(psf.fine) // 2
        image += f * ndimage.map_coordinates(psf.fine, at)
    return image


def refined(data, points, background):
    x, y, flux = points.T
    result = refine_psf(data, x + 0.015, y - 0.01, 0.7 * flux, background)
    return result, drawn(result.psf, result.x, result.y, result.flux)


def rms(image):
    return np.sqrt(np.mean(image**2))


@pytest.mark.parametrize("points", [QUAD, DOUBLE], ids=["quad", "double"])
@pytest.mark.parametrize("modelled", [True, False], ids=["modelled", "first"])
def test_a_right_psf_stays_right(points, modelled):
    data, truth, background = lens(points, seed=2)
    result, model = refined(data, points, background if modelled else None)
    assert result.psf.kernel.shape == data.psf.kernel.shape
    assert np.abs(result.psf.kernel - data.psf.kernel).max() < 0.01 * data.psf.kernel.max()
    # Under a running median the fluxes take up a few percent of host, which the envelope covers.
    allowed = data.sigma if modelled else np.sqrt(data.sigma**2 + result.variance(GRID))
    assert rms((model - truth) / allowed) < 0.3
    assert result.envelope.max() < (0.03 if modelled else 0.06) * data.psf.kernel.max()


@pytest.mark.parametrize(
    ("points", "modelled", "left"), [(QUAD, True, 0.1), (DOUBLE, True, 0.1), (QUAD, False, 0.2)]
)
def test_a_sharp_turned_and_short_psf_is_corrected(points, modelled, left):
    data, truth, background = lens(points, seed=3, reach=22, **WRONG)
    result, model = refined(data, points, background if modelled else None)
    before = drawn(data.psf, *points.T[:2], points[:, 2] * kernel(22).sum())
    assert rms((model - truth) / data.sigma) < left * rms((before - truth) / data.sigma)
    assert result.shape["angle"] % (np.pi / 2) == pytest.approx(WRONG["angle"], abs=0.02)
    offsets = np.hypot(result.x - points[:, 0], result.y - points[:, 1])
    assert offsets.max() < (0.001 if modelled else 0.005)
    # What is left is within the envelope, and the spikes run on past the kernel that was given.
    assert np.abs((model - truth) / np.sqrt(data.sigma**2 + result.variance(GRID))).max() < 4
    length = np.arange(26, 40)
    at = length * np.array([[np.sin(0.45)], [np.cos(0.45)]])
    found = ndimage.map_coordinates(result.psf.kernel, at + len(result.psf.kernel) // 2)
    # A running median takes up part of a spike.
    expected = response(*at[::-1], **WRONG).mean()
    assert found.mean() == pytest.approx(expected, rel=0.3 if modelled else 0.5)


@pytest.mark.parametrize("masked", [True, False])
def test_saturated_cores_do_not_flatten_the_psf(masked):
    data, truth, background = lens(QUAD, seed=4, reach=22, **WRONG)
    clipped = data.image > 30
    data = data.replace(image=np.minimum(data.image, 30), mask=clipped & masked)
    result, model = refined(data, QUAD, background)
    assert result.psf.kernel.max() == pytest.approx(response(0, 0, **WRONG), rel=0.05)
    np.testing.assert_allclose(result.flux, QUAD[:, 2], rtol=0.08)
    z = (data.image - background - model) / np.sqrt(data.sigma**2 + result.variance(GRID))
    assert masked or np.abs(z[clipped]).max() < 5


def test_the_noise_of_a_psf_star_is_not_printed_on_the_image():
    data, truth, background = lens(QUAD, seed=5)
    noisy = kernel(50) + np.random.default_rng(0).normal(3e-6, 1.5e-5, (101, 101))
    before = drawn(PSF(noisy), *QUAD.T[:2], QUAD[:, 2] * noisy.sum())
    _, model = refined(data.replace(psf=noisy), QUAD, background)
    assert rms((model - truth) / data.sigma) < 0.4 * rms((before - truth) / data.sigma)


def test_neither_the_flux_unit_nor_the_sky_frame_matters():
    data, _, background = lens(DOUBLE, reach=12, **WRONG)
    plain, _ = refined(data.replace(sigma=0), DOUBLE, background)
    turn = np.array([[0.6, 0.8], [0.8, -0.6]])
    grid = Grid(GRID.shape, turn @ GRID.matrix, turn @ GRID.origin)
    x, y = turn @ (DOUBLE[:, :2] + [0.015, -0.01]).T
    tiny = Imaging(1e-20 * data.image, data.psf, grid)
    other = refine_psf(tiny, x, y, 0.7e-20 * DOUBLE[:, 2], 1e-20 * background)
    np.testing.assert_allclose(other.psf.kernel, plain.psf.kernel, atol=1e-5)
    np.testing.assert_allclose([other.x, other.y], turn @ [plain.x, plain.y], atol=1e-4)


def test_an_oversampled_psf_stays_oversampled():
    data, truth, background = lens(DOUBLE, **WRONG)
    row, column = np.mgrid[-40:41, -40:41] / 2
    data = data.replace(psf=PSF.from_fine(response(column, row), 2))
    result, model = refined(data, DOUBLE, background)
    assert result.psf.oversampling == 2 and result.envelope.shape == result.psf.kernel.shape
    assert rms((model - truth) / data.sigma) < 0.5


@pytest.mark.parametrize(
    ("points", "reach"), [(QUAD[:1], 10), (DOUBLE, 1), (np.array([*DOUBLE, [2.58, 2.0, 1e-3]]), 10)]
)
def test_one_image_a_tiny_kernel_or_a_faded_image_at_the_edge(points, reach):
    data, _, background = lens(points, reach=reach)
    result, _ = refined(data, points, background)
    assert np.isfinite(result.variance(GRID)).all()
    assert np.hypot(result.x[0] - points[0, 0], result.y[0] - points[0, 1]) < 0.01


def test_no_quasar_is_an_error():
    with pytest.raises(InputError, match="positive flux"):
        refine_psf(lens(DOUBLE)[0], [], [], [])


def test_tiny_tim_is_turned_to_the_spikes_of_rxj1131(shared_data):
    folder = shared_data / "rxj1131_f555w"
    data = Imaging.from_fits(folder / "RXJ1131-1231.fits", folder / "tinytim_ACSF555W.fits")
    table = np.genfromtxt(shared_data / "quasars/rxj1131.csv", delimiter=",", names=True)
    result = refine_psf(data.replace(mask=data.image == 0), table["x"] + 0.05, table["y"], 500)
    assert np.degrees(result.shape["angle"]) % 90 == pytest.approx(25, abs=3)
    assert result.shape["blur"] > 0
    offsets = np.array([result.x - table["x"], result.y - table["y"]])
    assert np.ptp(offsets, axis=1).max() < 0.03
