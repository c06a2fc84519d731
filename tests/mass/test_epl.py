import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_lens as pl

slopes, ratios, angles = st.floats(1.05, 2.95), st.floats(0.05, 1), st.floats(-np.pi, np.pi)


@given(ratios, angles)
def test_sie_matches_its_closed_form(q, angle):
    q = min(q, 0.999)
    along = np.exp(1j * np.linspace(0, 6, 9)) * np.linspace(0.1, 3, 9)
    root, radius = np.sqrt(1 - q * q), np.hypot(q * along.real, along.imag)
    expected = np.arctan(root * along.real / radius) + 1j * np.arctanh(root * along.imag / radius)
    z, expected = along * np.exp(1j * angle), expected * np.exp(1j * angle) * np.sqrt(q) / root
    deflection = pl.SIE(1.0, q=q, angle=angle).deflection(z.real, z.imag)
    np.testing.assert_allclose(deflection, [expected.real, expected.imag], atol=1e-10)


@given(slopes, ratios, angles)
def test_divergence_of_the_deflection_is_twice_the_convergence(slope, q, angle):
    lens, (x, y), step = pl.EPL(1.3, slope, q=q, angle=angle), (0.7, -0.4), 1e-5
    across = lens.deflection(x + step, y)[0] - lens.deflection(x - step, y)[0]
    up = lens.deflection(x, y + step)[1] - lens.deflection(x, y - step)[1]
    turned = complex(x, y) * np.exp(-1j * angle)
    radius = np.sqrt(q * turned.real**2 + turned.imag**2 / q)
    kappa = (3 - slope) / 2 * (1.3 / radius) ** (slope - 1)
    assert (across + up) / (4 * step) == pytest.approx(kappa, rel=1e-5, abs=1e-6)
    assert lens.convergence(x, y) == pytest.approx(kappa, rel=1e-10)


def test_images_of_an_sis():
    lens, x = pl.SIS(1.0), np.array([1.3, -0.7])
    np.testing.assert_allclose(lens.trace(x, 0.0), [[0.3, 0.3], [0, 0]], atol=1e-14)
    np.testing.assert_allclose(lens.magnification(x, 0.0), [13 / 3, -7 / 3])
