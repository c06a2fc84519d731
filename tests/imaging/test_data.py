import numpy as np
import pytest
import xarray as xr
from astropy import units

from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf import PSF
from pymc_lens.numerics.grid import Grid

IMAGE = np.random.default_rng(0).normal(5, 0.1, (20, 31))
KERNEL = np.outer([1, 4, 2], [1, 3, 1])


def imaging(image=IMAGE, **options):
    return Imaging(image, KERNEL, **{"pixel_scale": 0.1} | options)


def with_value(array, value):
    changed = np.array(np.broadcast_to(array, IMAGE.shape), dtype=float)
    changed[3, 4] = value
    return changed


def test_the_three_noise_maps_agree():
    for options in ({"sigma": 0.5}, {"variance": np.full(IMAGE.shape, 0.25)}, {"weight": 4}):
        assert np.array_equal(imaging(**options).sigma, np.full(IMAGE.shape, 0.5))
    assert not imaging().sigma.any() and not imaging().mask.any()


def test_a_zero_weight_over_a_nan_is_the_same_as_a_mask():
    image = with_value(IMAGE, np.nan)
    weighted = imaging(image, weight=with_value(4, 0))
    masked = imaging(image, sigma=0.5, mask=with_value(0, 1))
    assert weighted.to_dataset().identical(masked.to_dataset())
    assert np.argwhere(weighted.mask).tolist() == [[3, 4]]
    assert weighted.image[3, 4] == weighted.sigma[3, 4] == 0


@pytest.mark.parametrize("unit", [1, 1e-20, 1e9])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, 1e8])
def test_a_noise_map_marks_bad_pixels_in_any_unit(unit, value):
    data = imaging(IMAGE * unit, sigma=with_value(0.1, value) * unit)
    assert np.argwhere(data.mask).tolist() == [[3, 4]]
    assert data.replace(mask=False).mask[3, 4]


def test_the_photon_noise_of_a_bright_pixel_does_not_mark_it():
    assert not imaging(with_value(IMAGE, 1e9), sigma=with_value(0.1, 3e4)).mask.any()


def test_a_replaced_sigma_may_be_zero_in_places():
    assert not imaging().replace(sigma=with_value(0, 7)).mask.any()


def test_masked_arrays_quantities_and_big_endian_integers():
    counts = np.ma.array(np.full(IMAGE.shape, 7, ">i2"), mask=with_value(0, 1))
    data = imaging(counts, pixel_scale=100 * units.mas)
    assert data.image.dtype == np.float64 and data.image.sum() == 7 * (IMAGE.size - 1)
    assert data.grid.to_sky(16, 9.5) == pytest.approx((0.1, 0))
    assert type(imaging(IMAGE * units.Jy).image) is np.ndarray


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": np.ones((31, 20))}, "20×31 pixels but the image has 31×20"),
        ({"sigma": 1, "weight": 1}, "one noise map"),
        ({"mask": np.ones(IMAGE.shape)}, "every pixel"),
        ({"weight": 0}, "every pixel"),
        ({"pixel_scale": None}, "no pixel scale"),
        ({"pixel_scale": -0.1}, "pixel scale"),
        ({"pixel_scale": np.nan}, "pixel scale"),
        ({"image": np.ones(4)}, "two dimensions"),
        ({"image": np.broadcast_to(0, (3000, 3000))}, "limit"),
        ({"supersampling": 0}, "supersampling"),
        ({"correlation": np.ones((2, 3))}, "odd sides"),
        ({"exposure": 0}, "exposure"),
    ],
)
def test_bad_arrays(options, cause):
    with pytest.raises(InputError, match=f"^ring: .*{cause}"):
        imaging(name="ring", **options)


def test_recentring_and_cutting_keep_every_pixel_on_its_sky():
    grid = Grid(IMAGE.shape, np.array([[-0.06, 0.08], [0.08, 0.06]]), np.array([0.2, -1.5]))
    data = Imaging(IMAGE, KERNEL, grid, supersampling=with_value(1, 3), reference=(359.9999, -40.0))
    cut = data.recentred(*grid.to_sky(5, 4)).cutout(0.3)
    assert np.array_equal(cut.image, IMAGE[1:8, 2:9]) and cut.supersampling[2, 2] == 3
    assert cut.grid.to_sky(3, 3) == pytest.approx((0, 0))
    assert cut.wcs.pixel_to_world(6, 0).separation(data.wcs.pixel_to_world(8, 1)).arcsec < 1e-5
    np.testing.assert_allclose(cut.reference, data.wcs.pixel_to_world_values(5, 4), rtol=1e-12)
    assert imaging().recentred(1, 0).wcs is None


@pytest.mark.parametrize("full", [False, True])
def test_a_round_trip_through_netcdf_loses_nothing(tmp_path, full):
    data = imaging(with_value(IMAGE, np.nan), mask=IMAGE > 5.1)
    if full:
        data = data.replace(
            psf=PSF(np.outer(np.hanning(12), np.hanning(14)), oversampling=2),
            sigma=IMAGE / 50,
            supersampling=with_value(1, 3),
            correlation=[[0.2, 1, 0.2]],
            margin=0,
            blur_radius=4,
            exposure=1980.0,
            unit="e⁻/s",
            zero_point=25.7,
            reference=(172.9, -12.5),
        )
    data.to_dataset().to_netcdf(tmp_path / "data.nc", engine="h5netcdf")
    back = Imaging.from_dataset(xr.load_dataset(tmp_path / "data.nc", engine="h5netcdf"))
    for name, value in vars(data).items():
        other = getattr(back, name)
        assert type(other) is type(value), name
        np.testing.assert_equal(
            *(vars(v) if name in ("psf", "grid") else v for v in (other, value))
        )
