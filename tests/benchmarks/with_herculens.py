"""Herculens."""

import herculens as hl
import with_jax
from workloads import GALAXY, SOURCE, lenstronomy_grid, lenstronomy_keywords


def settings(work):
    if work.mass == "sie":
        return [{"convolution": kind} for kind in ("jax_scipy_fft", "jax_scipy")]
    return [{"convolution": "jax_scipy_fft", "real": real} for real in (False, True)]


def build(work, observed, convolution, real=False):
    def light(table):
        return hl.LightModel([hl.Sersic(radius_major_axis=False) for _ in table])

    mass = hl.SIE() if work.mass == "sie" else hl.EPL(no_complex_numbers=real)
    model = hl.LensImage(
        hl.PixelGrid(work.size, work.size, **lenstronomy_grid(work)),
        hl.PSF(psf_type="PIXEL", kernel_point_source=work.psf),
        lens_mass_model_class=hl.MassModel([mass, hl.Shear()]),
        source_model_class=light(SOURCE),
        lens_light_model_class=light(GALAXY),
        kwargs_numerics={
            "supersampling_factor": work.supersampling,
            "convolution_type": convolution,
        },
    )

    def render(keywords):
        return model.model(**keywords, point_source_add=False)[work.inside]

    return with_jax.compiled(render, lenstronomy_keywords(work), observed[work.inside])
