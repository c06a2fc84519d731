"""lenstronomy, which has no gradient."""

from functools import partial

import numpy as np
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from lenstronomy.LightModel.light_model import LightModel
from workloads import GALAXY, NOISE, SOURCE, lenstronomy_grid, lenstronomy_keywords, log_likelihood


def settings(work):
    if work.mass == "sie":
        return [{"mass": "SIE", "convolution": kind} for kind in ("fft_static", "grid")]
    return [{"mass": mass, "convolution": "fft_static"} for mass in ("EPL", "EPL_NUMBA")]


def build(work, observed, mass, convolution):
    model = ImageModel(
        ImageData(observed, **lenstronomy_grid(work)),
        PSF(psf_type="PIXEL", kernel_point_source=work.psf),
        LensModel([mass, "SHEAR"]),
        LightModel(["SERSIC_ELLIPSE"] * len(SOURCE)),
        LightModel(["SERSIC_ELLIPSE"] * len(GALAXY)),
        kwargs_numerics={
            "supersampling_factor": work.supersampling,
            "convolution_type": convolution,
        },
    )
    keywords, data = lenstronomy_keywords(work), observed[work.inside]

    def render():
        return model.image(**keywords, point_source_add=False)[work.inside]

    return render(), {"value": lambda: log_likelihood(np, render(), data, **NOISE)}


def solvers(work, x, y):
    solver = LensEquationSolver(LensModel(["EPL", "SHEAR"]))
    keywords = lenstronomy_keywords(work)["kwargs_lens"]

    def solve(method):
        find = partial(solver.image_position_from_source, kwargs_lens=keywords, solver=method)
        return [np.array(find(*source)) for source in zip(x, y, strict=True)]

    return {"analytical": partial(solve, "analytical"), "grid": partial(solve, "lenstronomy")}
