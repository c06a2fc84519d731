"""JAXtronomy."""

import with_jax
from jaxtronomy.Data.imaging_data import ImageData
from jaxtronomy.ImSim.image_model import ImageModel
from jaxtronomy.LensModel.lens_model import LensModel
from jaxtronomy.LightModel.light_model import LightModel
from lenstronomy.Data.psf import PSF
from workloads import GALAXY, NOISE, SOURCE, lenstronomy_grid, lenstronomy_keywords


def settings(work):
    return [{"convolution": kind} for kind in (("fft", "grid") if work.reach < 5 else ("fft",))]


def scene(work, observed, convolution):
    noise = {"background_rms": NOISE["sigma_a"], "exposure_time": NOISE["sigma_b"] ** -2}
    model = ImageModel(
        ImageData(observed, **noise, **lenstronomy_grid(work)),
        PSF(psf_type="PIXEL", kernel_point_source=work.psf),
        LensModel([work.mass.upper(), "SHEAR"]),
        LightModel(["SERSIC_ELLIPSE"] * len(SOURCE)),
        LightModel(["SERSIC_ELLIPSE"] * len(GALAXY)),
        kwargs_numerics={
            "supersampling_factor": work.supersampling,
            "convolution_type": convolution,
        },
    )

    def render(keywords):
        return model.image(**keywords, point_source_add=False)[work.inside]

    return render, lenstronomy_keywords(work), observed[work.inside]


def build(work, observed, **setting):
    return with_jax.compiled(*scene(work, observed, **setting))
