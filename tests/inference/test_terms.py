import numpy as np
import pymc as pm

from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.noise import ImageNoise
from pymc_lens.inference.terms import describe_data


def describe(image, mask=None, **noise):
    data = Imaging(image, np.ones((1, 1)), sigma=1.0, mask=mask, pixel_scale=0.1)
    with pm.Model() as model:
        ImageNoise("image", pm.Normal("sky") * np.ones(image.shape), data, **noise)
    return describe_data(model)


def test_pixels_masks_and_temperatures_tell_fits_apart():
    image = np.arange(144.0).reshape(12, 12)
    plain = describe(image)
    assert describe(image, sigma_a=0.5) == plain
    assert describe(image + 1) != plain
    assert describe(image, mask=image == 5) != plain
    assert describe(image, temperature=10) == plain | {"temperature": 10}
