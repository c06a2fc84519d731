"""The rotation, magnification, shear and broadening that fit a PSF to the quasar images."""

import numpy as np
from scipy.optimize import least_squares

from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf import linear_map
from pymc_lens.numerics.grid import Array
from pymc_lens.prepare.psf_field import Field

#: A shape is (angle, log scale, g1, g2, added variance in FWHM²); these are its prior widths.
_WIDTHS = np.array([0.1, 0.03, 0.05, 0.05, 0.1])
_SIGNIFICANT = 40.0  # in χ²; high, since neighbouring pixels share their noise


def reshaped(fine: Array, shape: Array, fwhm: float, reach: int) -> Array:
    """`fine` with this shape, out to `reach` samples; `fwhm` is in samples too."""
    angle, log_scale, g1, g2, variance = shape
    inverse = np.linalg.inv(linear_map(np.exp(log_scale), angle, (g1, g2)))
    target = np.array(pixels.offsets((2 * reach + 1,) * 2))
    moved = pixels.sampled(fine, *np.tensordot(inverse, target, 1)) / np.exp(2 * log_scale)
    # Only the core is broadened. Smoothing away noise in the wings would be taken for a better fit.
    core = moved * np.clip(2 - np.hypot(*target) / (3 * fwhm), 0, 1)
    return moved - core + pixels.blurred(core, variance * fwhm**2)


def robust_chi2(z: Array) -> float:
    """χ² for Student's t with four degrees of freedom."""
    return float(5 * np.log1p(z**2 / 4).sum())


def _core_first(field: Field, variance: Array, points: Array) -> Array:
    """The wings' many pixels err together, so they must not outvote the core."""
    return variance * (1 + field.distance(points) ** 2)


def refit_points(
    field: Field, residual: Array, variance: Array, fine: Array, step: int, points: Array
) -> Array:
    """One robust Gauss–Newton step in each point's column, row and flux."""
    reach = int(4 * field.fwhm) + 1
    core = pixels.resized(fine, (reach + 6) * step)
    moved = points.copy()
    variance = _core_first(field, variance, points)
    for point in moved:
        box, (column, row) = field.around(point, reach)
        here, left, below = (
            point[2] * pixels.sampled(core, step * (column - dx), step * (row - dy)).ravel()
            for dx, dy in ((0, 0), (1e-3, 0), (0, 1e-3))
        )
        # The constant takes up whatever the background lacks under this image.
        design = np.array([(left - here) * 1e3, (below - here) * 1e3, here, 0 * here + here.max()])
        prior = np.diag([field.fwhm**-2, field.fwhm**-2, 0.1, 1.0])
        values, change = residual[box].ravel(), np.zeros(4)
        for _ in range(5):
            spread = variance[box].ravel() + (values - change @ design) ** 2 / 4
            weighted = design * field.good[box].ravel() / spread
            change = np.linalg.solve(weighted @ design.T + prior, weighted @ values)
        point[:2] += np.clip(change[:2], -field.fwhm / 3, field.fwhm / 3)
        point[2] *= 1 + np.clip(change[2], -0.7, 3)
    return moved


def fit_shape(
    field: Field, rest: Array, variance: Array, fine: Array, step: int, points: Array
) -> tuple[Array, Array]:
    """The shape and the points that best fit `rest`; no change unless the data call for it."""
    stamps = _Stamps(field, rest, variance, fine, step, points)
    shape, moved = stamps.polished(np.zeros(5), points, free=[4])
    # A spike is about a FWHM wide, which at the stamp's edge is a few degrees.
    trials = shape + np.outer(np.radians(np.arange(0, 360, 3)), [1, 0, 0, 0, 0])
    chi2 = np.array([robust_chi2(stamps.fine_misfit(trial, moved, order=1)) for trial in trials])
    if chi2.min() < chi2[0] - _SIGNIFICANT:
        shape = trials[np.argmin(chi2)]
    shape, moved = stamps.polished(shape, moved, free=[0, 1, 2, 3, 4])
    plain = stamps.polished(np.zeros(5), points, free=[])
    gain = robust_chi2(stamps.misfit(*plain)) - robust_chi2(stamps.misfit(shape, moved))
    return (shape, moved) if gain > _SIGNIFICANT else (np.zeros(5), points)


class _Stamps:
    """The pixels near the points, and how well a reshaped PSF fits them."""

    def __init__(
        self, field: Field, rest: Array, variance: Array, fine: Array, step: int, points: Array
    ) -> None:
        self.field, self.variance, self.step = field, variance, step
        reach = int(min(18 * field.fwhm, 40))
        self.reach = reach * step
        self.fine = pixels.resized(fine, int(1.2 * self.reach))
        radius = np.hypot(*pixels.offsets((2 * self.reach + 1,) * 2)) / step
        # The far wings stay as they were, so that the stamps' edges are the same for every shape.
        self.window = np.clip((reach - radius) / 4, 0, 1)
        inner = pixels.resized(fine, self.reach) * self.window
        self.rest = rest - field.paint(fine, step, points) + field.paint(inner, step, points)
        distance = field.distance(points)
        self.core = field.good & (distance < 3)
        self.wings = field.good & (distance >= 3) & (distance * field.fwhm < reach)
        self.core_sigma = np.sqrt(_core_first(field, variance, points)[self.core])

    def kernel(self, shape: Array) -> Array:
        return reshaped(self.fine, shape, self.field.fwhm * self.step, self.reach) * self.window

    def residual(self, shape: Array, points: Array, order: int = 3) -> Array:
        return self.rest - self.field.paint(self.kernel(shape), self.step, points, order)

    def _sharp(self, residual: Array) -> Array:
        """In the wings only fine structure tells the PSF from the arcs and the galaxy."""
        sharp = residual - self.field.smooth(residual, self.variance, 1.5)
        return sharp[self.wings] / np.sqrt(self.variance[self.wings])

    def fine_misfit(self, shape: Array, points: Array, order: int) -> Array:
        return self._sharp(self.residual(shape, points, order))

    def misfit(self, shape: Array, points: Array) -> Array:
        residual = self.residual(shape, points)
        return np.r_[residual[self.core] / self.core_sigma, self._sharp(residual)]

    def polished(self, shape: Array, points: Array, free: list[int]) -> tuple[Array, Array]:
        count = len(points)
        sharpest = -0.4 / (self.field.fwhm * self.step) ** 2  # more would amplify the noise

        def unpack(u: Array) -> tuple[Array, Array]:
            changed = shape.copy()
            changed[free] += _WIDTHS[free] * u[count:]
            changed[4] = max(changed[4], sharpest)
            return changed, points * np.exp(np.outer(u[:count], [0, 0, 0.3]))

        def terms(u: Array) -> Array:
            changed, scaled = unpack(u)
            return np.r_[self.misfit(changed, scaled), changed[1:] / _WIDTHS[1:]]

        start = np.zeros(count + len(free))
        best = least_squares(terms, start, loss="cauchy", f_scale=2, max_nfev=6, ftol=1e-3)
        changed, moved = unpack(best.x)
        for _ in range(2):
            residual, kernel = self.residual(changed, moved), self.kernel(changed)
            moved = refit_points(self.field, residual, self.variance, kernel, self.step, moved)
        return changed, moved
