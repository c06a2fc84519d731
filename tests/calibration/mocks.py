"""Lenses from the fit's own lens prior, with sources not made of atoms, rendered by lenstronomy."""

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from scipy import signal

import pymc_lens as pl
from pymc_lens.pipeline.priors import lens_priors
from pymc_lens.simulate.mock import moffat_psf

RAYS, PIXEL, MARGIN = 7, 0.08, 6


def draw_lens(rng, radius):
    priors = lens_priors("epl", radius)
    truth = {name: float(prior.value(rng.standard_normal())) for name, prior in priors.items()}
    return truth | {"einstein_radius": radius}


def sersic(rng, amplitude, radius, n, x, y, spread):
    e1, e2 = rng.normal(0, spread, 2).clip(-0.4, 0.4)
    shape = {"e1": e1, "e2": e2, "center_x": x, "center_y": y}
    return {"amp": amplitude, "R_sersic": radius, "n_sersic": n} | shape


def draw_source(rng, radius, knots):
    x, y = (
        0.25
        * radius
        * np.sqrt(rng.uniform())
        * np.cos(rng.uniform(0, 7) + np.array([0, np.pi / 2]))
    )
    size = rng.uniform(0.1, 0.2) * radius
    parts = [sersic(rng, 1.0, size, rng.uniform(0.8, 1.5), x, y, 0.15)]
    for _ in range(knots):
        width, share = rng.uniform(0.02, 0.05), rng.uniform(0.01, 0.06)
        dx, dy = rng.normal(0, 0.9 * size, 2)
        parts.append(sersic(rng, share * (size / width) ** 2, width, 0.7, x + dx, y + dy, 0.1))
    return parts


def calibration_mock(seed, knots=None):
    """An image of 48² to 64² pixels and its true lens. Odd seeds have correlated noise."""
    rng = np.random.default_rng([seed, 1131])
    size = int(rng.integers(48, 65))
    radius = size * PIXEL * rng.uniform(0.2, 0.25)
    truth, psf = draw_lens(rng, radius), moffat_psf(1.6, angle=rng.uniform(0, np.pi))
    source = draw_source(rng, radius, knots or int(rng.integers(5, 15)))
    galaxy = sersic(rng, 1.0, radius * rng.uniform(0.6, 1.2), rng.uniform(2.5, 4), 0, 0, 0.08)

    side = size + 2 * MARGIN
    axis = ((np.arange(side * RAYS) + 0.5) / RAYS - side / 2) * PIXEL
    x, y = (values.ravel() for values in np.meshgrid(axis, axis))
    mass = {"theta_E": radius, "gamma": truth["slope"], "e1": truth["e1"], "e2": truth["e2"]}
    mass |= {"center_x": truth["centre_x"], "center_y": truth["centre_y"]}
    shear = {"gamma1": truth["gamma1"], "gamma2": truth["gamma2"]}
    traced = LensModel(["EPL", "SHEAR"]).ray_shooting(x, y, [mass, shear])

    def image(places, parts):
        light = LightModel(["SERSIC_ELLIPSE"] * len(parts)).surface_brightness(*places, parts)
        means = light.reshape(side, RAYS, side, RAYS).mean(axis=(1, 3))
        return signal.fftconvolve(means, psf.kernel, "same")[MARGIN:-MARGIN, MARGIN:-MARGIN]

    arcs, lens_light = image(traced, source), image((x, y), [galaxy])
    lens_light *= rng.uniform(2, 5) * np.median(lens_light) ** -1 / 2
    target = np.exp(rng.uniform(np.log(100), np.log(300)))
    for _ in range(8):  # The arcs add to their own noise.
        sigma = np.sqrt(1 + 0.02 * (arcs + lens_light))
        arcs *= target / np.linalg.norm(arcs / sigma)
    # A three-pixel kernel correlates neighbours at 0.3, as drizzling does.
    line = np.array([0.157, 1.0, 0.157] if seed % 2 else [0.0, 1.0, 0.0])
    kernel = np.outer(line, line) / (line @ line)
    noise = signal.convolve(rng.standard_normal((size + 2, size + 2)), kernel, "valid")
    observed = arcs + lens_light + sigma * noise
    return pl.Imaging(observed, psf=psf, pixel_scale=PIXEL, sigma=sigma, name=f"mock{seed}"), truth
