"""pymc_lens with its defaults, through `pm.Model`, with a prior on every parameter."""

import time

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialFull
from workloads import COLUMNS, NOISE, PRIOR_WIDTH, SHEAR, is_positive, observe, variance

import pymc_lens as pl
from pymc_lens.quasar.solver import solve


def settings(work):
    return [{}]


def imaging(work, image=0.0):
    image, psf = image + np.zeros(work.mask.shape), pl.PSF.from_fine(work.psf, 1)
    layout = {"mask": work.mask, "supersampling": work.supersampling, "margin": 0}
    return pl.Imaging(image, psf, pixel_scale=work.pixel_scale, **layout)


def lens(work, values):
    mass = (pl.SIE if work.mass == "sie" else pl.EPL)(**{name: values[name] for name in work.lens})
    return mass + pl.Shear(**{name: values[name] for name in SHEAR})


def scene(work, values):
    def sersics(prefix):
        return pl.Sersic(**{name: values[f"{prefix}_{name}"] for name in COLUMNS})

    return lens(work, values)(sersics("source")) + sersics("galaxy")


def midpoint_image(work):
    """The image without the integration of the galaxy's cusp, which no peer makes."""
    renderer = imaging(work).renderer
    light = scene(work, work.parameters).brightness(renderer.rays.x, renderer.rays.y)
    return renderer.blur(renderer.rays.average(light))


def prior(name, value):
    if is_positive(name):
        return pm.LogNormal(name, np.log(value), PRIOR_WIDTH)
    return pm.Normal(name, value, PRIOR_WIDTH)


def model(work, observed):
    data = imaging(work, observed)
    with pm.Model() as built:
        values = {name: prior(name, value) for name, value in work.parameters.items()}
        noise = {name: values[name] for name in NOISE}
        pl.ImageNoise("image", data.render(scene(work, values)), data, **noise)
    return built


def build(work, observed):
    """The functions of one vector that PyMC's samplers call."""
    built, vector = model(work, observed), work.truth
    value = built.logp_dlogp_function(ravel_inputs=True, compute_grads=False)
    gradient = built.logp_dlogp_function(ravel_inputs=True)
    calls = {"value": lambda: value(vector), "gradient": lambda: gradient(vector)[1]}
    return midpoint_image(work)[work.inside], calls


def solvers(work, x, y):
    mass = lens(work, work.parameters)

    def found(x, y):
        return np.array([x, y])[:, np.isfinite(x)]

    return {
        "together": lambda: list(map(found, *solve(mass, x, y)[:2])),
        "singly": lambda: [found(*solve(mass, *source)[:2]) for source in zip(x, y, strict=True)],
    }


def fisher_covariance(work):
    """The metric that both samplers are given."""
    data = imaging(work)

    def moments(vector):
        values = work.unpack(vector)
        flux = data.render(scene(work, values))[work.inside].ravel()
        return np.array([flux, variance(np, flux, **{name: values[name] for name in NOISE})])

    steps, spread = 1e-6 * np.eye(work.truth.size), moments(work.truth)[1]
    slopes = np.array([moments(work.truth + step) - moments(work.truth - step) for step in steps])
    slopes = (slopes / 2e-6 / np.sqrt([spread, 2 * spread**2])).reshape(len(steps), -1)
    return np.linalg.inv(slopes @ slopes.T + np.eye(len(steps)) / PRIOR_WIDTH**2)


def sample(work, covariance, tune, draws):
    """PyMC's NUTS: its draws, and the CPU seconds that they took once it was compiled."""
    built, clock = model(work, observe(imaging(work).render(scene(work, work.parameters)))), []
    with built:
        posterior = pm.sample(
            draws,
            tune=tune,
            chains=1,
            step=pm.NUTS(potential=QuadPotentialFull(covariance)),
            initvals=work.parameters,
            random_seed=0,
            callback=lambda **_: clock.append(time.process_time()),
            progressbar=False,
            compute_convergence_checks=False,
        )["posterior"]
    columns = [(name, posterior[name].values[0]) for name in work.parameters]
    chain = np.column_stack([np.log(v) if is_positive(name) else v for name, v in columns])
    return chain, clock[-1] - clock[0]
