"""Mock lenses: drawn at random, or like RXJ1131-1231."""

from collections.abc import Mapping

import numpy as np

from pymc_lens.imaging.points import PointSources
from pymc_lens.light.sersic import Sersic
from pymc_lens.mass.base import Mass
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.piep import PIEP
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.numerics.grid import Grid
from pymc_lens.quasar.solver import solve
from pymc_lens.simulate.mock import Mock, blank_frame, moffat_psf, observe

SKY_RMS = 0.006  #: electrons a second in a pixel, as in an orbit of Hubble's
EXPOSURE = 2000.0  #: seconds


def mock_lens(
    seed: int = 0,
    *,
    size: int | None = None,
    pixel_scale: float | None = None,
    signal_to_noise: float | None = None,
    mass: str = "epl",
    lens: Mapping[str, float] | None = None,
    source_position: tuple[float, float] | None = None,
    knots: int | None = None,
    quasar: bool = False,
    neighbours: int | None = None,
    correlation: float = 0.0,
    noise_map: bool = True,
    lens_light: bool = True,
) -> Mock:
    """Simulate a galaxy-scale lens. Whatever is left as None is drawn broadly.

    Parameters
    ----------
    size, pixel_scale
        Pixels along a side of the frame, and arcseconds along a side of a pixel.
    signal_to_noise
        Of all the arcs together, the root of their chi-squared: 50 to 1000 if drawn. With 0 the
        galaxy lenses nothing.
    lens
        Any of einstein_radius (0.5 to 2.5 arcseconds if drawn), slope, e1, e2, gamma1, gamma2,
        centre_x and centre_y.
    knots, neighbours
        How many clumps the source has, and how many unlensed galaxies lie around the lens.
    correlation
        Of the noise in neighbouring pixels, from 0 to 0.5.
    """
    # Each part has its own stream, so that fixing one leaves the others as they were.
    for_lens, for_source, for_light, rng = np.random.default_rng(seed).spawn(4)
    largest = size * pixel_scale / 4 if size and pixel_scale else 2.5
    truth: dict[str, Value] = _draw_lens(for_lens, mass, min(largest, 2.5)) | dict(lens or {})
    radius = truth["einstein_radius"]
    fine = max(radius / for_lens.uniform(12, 22), 0.04)
    scale = pixel_scale or (4.5 * radius / size if size else fine)
    size = size or int(5.6 * radius / scale)
    grid = Grid.regular((size, size), scale, tuple(0.2 * radius * for_lens.uniform(-1, 1, 2)))
    frame = blank_frame(grid, moffat_psf(for_lens.uniform(1.9, 2.6)))

    deflector = _build_lens(mass, truth)
    drawn = _polar(for_source.uniform(0, 0.5 * radius), for_source)
    position = complex(*source_position) if source_position else drawn
    host_radius = radius * for_source.uniform(0.07, 0.22)
    count = int(for_source.integers(0, 9))
    source = _draw_source(for_source, position, host_radius, count if knots is None else knots)
    arcs = frame.render(deflector(Sersic(**source)))

    galaxy = frame.render(_draw_galaxy(for_light, truth, grid)) if lens_light else 0 * arcs
    wanted = _log_uniform(for_light, 50, 1000) if signal_to_noise is None else signal_to_noise
    boost = 0.0
    for _ in range(20):  # the arcs add noise of their own
        boost = wanted / np.linalg.norm(arcs / _sigma(galaxy + boost * arcs))
    source["amplitude"], arcs = boost * source["amplitude"], boost * arcs

    flux = galaxy + arcs
    count = int(for_light.integers(0, 4))
    for _ in range(count if neighbours is None else neighbours):
        other = frame.render(_draw_neighbour(for_light, radius, size * scale / 2))
        flux += other * _log_uniform(for_light, 20, 400) * SKY_RMS / np.linalg.norm(other)
    if quasar:
        truth |= _quasar(deflector, position, arcs.sum() * _log_uniform(for_source, 0.5, 3))
        flux += frame.render(PointSources(*(truth[f"quasar_{n}"] for n in ("x", "y", "flux"))))
    truth |= {"sky": 3 * SKY_RMS * rng.uniform(), "signal_to_noise": wanted}
    data = observe(frame, flux + truth["sky"], _sigma(flux), rng, correlation, noise_map)
    return Mock(data, deflector, Sersic(**source), truth, flux + truth["sky"], arcs)


def mock_rxj1131(seed: int = 0, *, pixel_scale: float = 0.05, correlation: float = 0.0) -> Mock:
    """A quasar quad like RXJ1131-1231 in 8 arcseconds: a PIEP with shear, a host and 12 knots.

    As with the real image, there is no noise map.
    """
    rng = np.random.default_rng(seed)
    truth: dict[str, Value] = {"einstein_radius": 1.82, "e1": 0.017, "e2": 0.02}
    truth |= {"gamma1": -0.1, "gamma2": -0.035, "centre_x": 0.0, "centre_y": 0.0}
    lens, nucleus = _build_lens("piep", truth), complex(-0.42, -0.12)
    size = round(8 / pixel_scale)
    psf = moffat_psf(max(0.11 / pixel_scale, 1.9))
    frame = blank_frame(Grid.regular((size, size), pixel_scale), psf)

    source = _draw_source(rng, nucleus, 0.3, 12)
    arcs = frame.render(lens(Sersic(**source)))
    boost = 300 / arcs.sum()  # electrons a second
    source["amplitude"], arcs = boost * source["amplitude"], boost * arcs
    galaxy = Sersic(amplitude=5.0, radius=1.3, n=3.5, e1=0.04, e2=0.05, x=0.0, y=0.0)
    truth |= _quasar(lens, nucleus, 400.0)
    points = PointSources(truth["quasar_x"], truth["quasar_y"], truth["quasar_flux"])
    flux = arcs + frame.render(galaxy + points)
    sky_rms = SKY_RMS * pixel_scale / 0.05  # a larger pixel holds more sky
    truth |= {"sky": sky_rms, "noise_sigma_a": sky_rms, "noise_sigma_b": EXPOSURE**-0.5}
    flux += truth["sky"]
    data = observe(frame, flux, _sigma(flux, sky_rms), rng, correlation, noise_map=False)
    return Mock(data, lens, Sersic(**source), truth, flux, arcs)


def _draw_lens(rng: np.random.Generator, mass: str, largest: float) -> dict[str, float]:
    q = rng.uniform(0.5, 1)
    # A potential is about a third as flattened as its mass.
    e = _polar((1 - q) / (1 + q) / (3 if mass == "piep" else 1), rng)
    shear = _polar(rng.uniform(0, 0.1), rng)
    centre_x, centre_y = rng.normal(0, 0.015, 2)
    lens = {"einstein_radius": rng.uniform(min(0.5, 0.7 * largest), largest)}
    lens |= {"e1": e.real, "e2": e.imag, "gamma1": shear.real, "gamma2": shear.imag}
    lens |= {"centre_x": centre_x, "centre_y": centre_y}
    return lens | ({"slope": rng.normal(2, 0.12)} if mass == "epl" else {})


def _build_lens(mass: str, truth: Mapping[str, float]) -> Mass:
    shape = {"e1": truth["e1"], "e2": truth["e2"], "x": truth["centre_x"], "y": truth["centre_y"]}
    shear = Shear(truth["gamma1"], truth["gamma2"])
    if mass == "epl":
        return EPL(truth["einstein_radius"], truth["slope"], **shape) + shear
    return {"sie": SIE, "piep": PIEP}[mass](truth["einstein_radius"], **shape) + shear


def _draw_source(
    rng: np.random.Generator, centre: complex, radius: float, knots: int
) -> dict[str, Array]:
    """Sersic keywords for a host and its knots, which hold a tenth to a half of its flux."""
    radii = radius * np.r_[1, rng.uniform(0.1, 0.3, knots)]
    flux = np.r_[1, rng.uniform(0.1, 0.5) * rng.dirichlet(np.full(knots, 3.0))]
    places = centre + np.r_[0, [_polar(radius * r, rng) for r in rng.uniform(0.3, 1.8, knots)]]
    e = np.array([_polar(rng.uniform(0, 0.3), rng) for _ in radii])
    n = np.r_[rng.uniform(0.7, 2.0), rng.uniform(0.5, 1.0, knots)]
    shape = {"e1": e.real, "e2": e.imag, "x": places.real, "y": places.imag}
    return {"amplitude": flux / radii**2 / np.sqrt(n), "radius": radii, "n": n, **shape}


def _draw_galaxy(rng: np.random.Generator, lens: Mapping[str, float], grid: Grid) -> Sersic:
    """An elliptical that roughly follows the mass."""
    e1, e2 = 0.8 * np.array([lens["e1"], lens["e2"]]) + rng.normal(0, 0.04, 2)
    amplitude = _log_uniform(rng, 1, 10) * SKY_RMS / grid.pixel_area
    radius = lens["einstein_radius"] * rng.uniform(0.6, 1.5)
    return Sersic(amplitude=amplitude, radius=radius, n=rng.uniform(2.5, 5), e1=e1, e2=e2)


def _draw_neighbour(rng: np.random.Generator, radius: float, edge: float) -> Sersic:
    place = _polar(rng.uniform(1.5 * radius, max(edge, 2 * radius)), rng)
    e = _polar(rng.uniform(0, 0.3), rng)
    shape = {"e1": e.real, "e2": e.imag, "x": place.real, "y": place.imag}
    size = radius * rng.uniform(0.05, 0.2)
    return Sersic(amplitude=1.0, radius=size, n=rng.uniform(0.7, 2.5), **shape)


def _quasar(lens: Mass, position: complex, total_flux: float) -> dict[str, Array]:
    x, y = solve(lens, position.real, position.imag)[:2]
    share = np.abs(lens.magnification(x, y))
    share /= share.sum()
    seen = share > 1e-3  # a shallow power law has a central image, far too faint to find
    return {"quasar_x": x[seen], "quasar_y": y[seen], "quasar_flux": total_flux * share[seen]}


def _sigma(flux: Array, sky_rms: float = SKY_RMS) -> Array:
    return np.sqrt(sky_rms**2 + np.maximum(flux, 0) / EXPOSURE)


def _polar(length: float, rng: np.random.Generator) -> complex:
    return complex(length * np.exp(2j * np.pi * rng.uniform()))


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
