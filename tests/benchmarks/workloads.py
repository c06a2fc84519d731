"""The pixels, model and likelihood that every program is given. Only NumPy and SciPy are needed."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

FIELD = 8.0  # arcseconds, at every size
NOISE = {"sigma_a": 0.02, "sigma_b": 0.03}
PRIOR_WIDTH = 0.1
SHEAR = {"gamma1": -0.08, "gamma2": 0.05}

# A lens like RXJ1131-1231: a host with a bulge and four knots, behind a bright elliptical.
COLUMNS = ("amplitude", "radius", "n", "e1", "e2", "x", "y")
SOURCE = np.array(
    [
        [30.0, 0.60, 1.1, 0.12, -0.08, 0.31, -0.12],
        [150.0, 0.12, 2.5, -0.05, 0.06, 0.36, -0.09],
        [120.0, 0.09, 0.8, 0.15, 0.10, -0.12, 0.27],
        [100.0, 0.08, 1.0, -0.10, 0.14, 0.68, 0.33],
        [90.0, 0.10, 1.3, 0.08, -0.16, 0.05, -0.55],
        [110.0, 0.07, 0.9, -0.14, -0.05, 0.77, -0.46],
    ]
)
GALAXY = np.array(
    [
        [60.0, 0.30, 3.5, 0.05, -0.03, 0.012, -0.017],
        [8.0, 1.60, 1.5, 0.09, -0.06, 0.021, -0.008],
    ]
)


@dataclass(frozen=True)
class Workload:
    mass: str  # "sie" or "epl"
    size: int

    @property
    def name(self):
        return f"{self.mass}_{self.size}"

    @property
    def pixel_scale(self):
        return FIELD / self.size

    @property
    def supersampling(self):
        return 1 if self.mass == "sie" else 2

    @property
    def reach(self):
        return 2 if self.mass == "sie" else 10

    @property
    def psf(self):
        """Lopsided, so that a program that turns it over fails the comparison of images."""
        row, column = np.mgrid[-self.reach : self.reach + 1, -self.reach : self.reach + 1]
        kernel = (1 + (row**2 + 0.6 * row * column + column**2) / 3) ** -2.5
        kernel[self.reach + 1, self.reach] *= 1.1
        return kernel / kernel.sum()

    @property
    def inside(self):
        """The fitted pixels: those that take no light from beyond the frame."""
        return (slice(self.reach, -self.reach),) * 2

    @property
    def mask(self):
        mask = np.ones((self.size, self.size), bool)
        mask[self.inside] = False
        return mask

    @property
    def lens(self):
        lens = {"einstein_radius": 1.8, "e1": 0.11, "e2": -0.07, "x": 0.014, "y": -0.011}
        return lens | ({"slope": 2.08} if self.mass == "epl" else {})

    @property
    def parameters(self):
        """The true values by name. Every one is free, with a normal prior about the truth."""
        tables = {"source": SOURCE, "galaxy": GALAXY}
        light = {
            f"{k}_{name}": t[:, i] for k, t in tables.items() for i, name in enumerate(COLUMNS)
        }
        return NOISE | self.lens | SHEAR | light

    @property
    def truth(self):
        """The parameters as samplers see them: one vector, with logarithms of positive ones."""
        return np.hstack([np.log(v) if is_positive(k) else v for k, v in self.parameters.items()])

    def unpack(self, vector, xp=np):
        values, start = {}, 0
        for name, true in self.parameters.items():
            value = vector[start : start + np.size(true)].reshape(np.shape(true))
            values[name], start = xp.exp(value) if is_positive(name) else value, start + value.size
        return values


def is_positive(name):
    return name.endswith(("amplitude", "radius", "_n")) or name in NOISE


def source_positions(count):
    """For the lens equation: a mixture of doubles and quads."""
    return np.random.default_rng(1).uniform(-0.6, 0.6, (2, count))


def observe(flux):
    noise = np.random.default_rng(0).normal(size=flux.shape)
    return flux + noise * np.sqrt(variance(np, flux, **NOISE))


def sersics(table, approximate_b, pixel_area):
    """Rows in flux per pixel, rescaled to give the same light under a peer's formula for bₙ."""
    rows = [dict(zip(COLUMNS, map(float, row), strict=True)) for row in table]
    for row in rows:
        exact, theirs = gammaincinv(2 * row["n"], 0.5), approximate_b(row["n"])
        row["amplitude"] *= np.exp(exact - theirs) * pixel_area
        row["radius"] *= (theirs / exact) ** row["n"]
    return rows


def lenstronomy_keywords(work):
    """The parameters as lenstronomy names them, which JAXtronomy and Herculens share."""
    names = {"einstein_radius": "theta_E", "slope": "gamma", "x": "center_x", "y": "center_y"}
    names |= {"amplitude": "amp", "radius": "R_sersic", "n": "n_sersic"}

    def renamed(row):
        return {names.get(key, key): value for key, value in row.items()}

    def light(table):
        return [renamed(row) for row in sersics(table, lambda n: 1.9992 * n - 0.3271, 1.0)]

    return {
        "kwargs_lens": [renamed(work.lens), dict(SHEAR)],
        "kwargs_source": light(SOURCE),
        "kwargs_lens_light": light(GALAXY),
    }


def lenstronomy_grid(work):
    corner = -(work.size - 1) / 2 * work.pixel_scale
    matrix = work.pixel_scale * np.eye(2)
    return {"ra_at_xy_0": corner, "dec_at_xy_0": corner, "transform_pix2angle": matrix}


def variance(xp, flux, sigma_a, sigma_b):
    return sigma_a**2 + sigma_b**2 * xp.maximum(flux, 0)


def log_likelihood(xp, flux, observed, **noise):
    spread = variance(xp, flux, **noise)
    return -0.5 * xp.sum((observed - flux) ** 2 / spread + xp.log(2 * np.pi * spread))
