import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from pymc_lens.inference.least_squares import minimise, solve_linear


@given(st.integers(0, 1000), st.integers(0, 6))
def test_bounded_linear_solution_matches_scipy(seed, bounded):
    rng = np.random.default_rng(seed)
    rows, target = rng.normal(size=(6, 30)) * rng.lognormal(size=(6, 1)), rng.normal(size=30)
    lowest = rng.permutation(np.where(np.arange(6) < bounded, rng.normal(0, 0.2, 6), -np.inf))
    design, goal = np.vstack([rows.T, np.eye(6)]), np.r_[target, np.zeros(6)]
    expected = optimize.lsq_linear(design, goal, (lowest, np.inf), method="bvls").x
    np.testing.assert_allclose(solve_linear(rows, target, lowest), expected, atol=1e-7)


class Decay:
    """A linear amplitude z[0] times exp(-exp(z[1]) t)."""

    t = np.linspace(0, 3, 40)
    data = 200 * np.exp(-4 * t) + np.random.default_rng(0).normal(size=40)

    def shape(self, z):
        return 100 * np.exp(-np.exp(z[1]) * self.t)

    def settle(self, z):
        z = np.r_[solve_linear(self.shape(z)[None], self.data, np.array([-np.inf])), z[1]]
        return z, self.data - z[0] * self.shape(z)

    def jacobian(self, z):
        rate = -z[0] * np.exp(z[1]) * self.t
        return np.array([self.shape(z), rate * self.shape(z)]), np.array([True, False])


def test_minimum_matches_scipy():
    decay = Decay()
    z, cost = minimise(decay, np.array([0.0, -2.0]), steps=50, tolerance=1e-10)
    expected = optimize.least_squares(
        lambda z: np.r_[decay.data - z[0] * decay.shape(z), z], [1, 1]
    )
    np.testing.assert_allclose([*z, cost], [*expected.x, 2 * expected.cost], rtol=1e-5)
