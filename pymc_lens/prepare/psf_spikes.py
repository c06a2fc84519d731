"""Diffraction spikes that a PSF lacks, or has wrongly: straight lines through its centre."""

import numpy as np
from scipy import ndimage

from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf_pixels import Mask
from pymc_lens.numerics.grid import Array

_INNER = 3.0  # in FWHM; closer in, the spikes merge with the rings
_MOST = 8  # JWST has four lines, and a stack of two roll angles twice that


def find_spikes(values: Array, weights: Array, fwhm: float) -> list[float]:
    """The angles of the lines, bright or dark, that more than one image shows.

    `values` and `weights` hold one image after another, per unit flux.
    """
    reach = values.shape[-1] // 2
    radii = np.arange(_INNER * fwhm, reach)
    if len(values) < 2 or len(radii) < 2 * fwhm:
        return []
    angles = np.linspace(0, np.pi, 4 * reach, endpoint=False)
    arm = reach + radii[:, None] * np.array([np.sin(angles), np.cos(angles)])[:, None]
    total, weight = (
        np.array([ndimage.map_coordinates(a + a[::-1, ::-1], arm, order=1) for a in smooth])
        for smooth in ndimage.gaussian_filter([weights * values, weights], fwhm / 2, axes=(2, 3))
    )
    score = np.zeros(len(angles))
    # A spike may be wrong all along, or only where the model of it ends.
    for start in radii[0] * np.array([1, 2, 4]):
        template = (radii >= start) / radii
        signal, variance = template @ total, template**2 @ weight + 1e-300
        z = signal.sum(0) / np.sqrt(variance.sum(0))
        others = (signal.sum(0) - signal) / np.sqrt(variance.sum(0) - variance + 1e-300)
        # Most angles hold no spike, so their scatter measures the noise and the arcs together.
        scatter = max(1.4826 * np.median(np.abs(z)), 0.7 / fwhm)
        agreed = (np.sign(z) * others).min(0) > 2 * scatter
        score = np.maximum(score, agreed * np.abs(z) / scatter)
    peaks = (score > 4.5) & (score == ndimage.maximum_filter1d(score, reach // 3, mode="wrap"))
    return list(angles[peaks][np.argsort(-score[peaks])][:_MOST])


def kernel_spikes(kernel: Array, beyond: Mask, fwhm: float) -> list[float]:
    """The angles of a PSF's own spikes: lines well above the mean of their rings."""
    radius = np.hypot(*pixels.offsets(kernel.shape))
    rings = pixels.ring_profile(np.abs(kernel), radius, ~beyond) + 1e-12
    contrast = kernel / rings - pixels.ring_profile(kernel / rings, radius, ~beyond)
    return find_spikes(np.array([contrast] * 2), np.array([~beyond + 1e-12] * 2), fwhm)


def fit_spikes(
    values: Array, weights: Array, angles: list[float], fwhm: float, beyond: Mask
) -> Array:
    """The mean and the variance of the spikes' image, with a free brightness along each.

    `beyond` is 1 outside the PSF as it was given, where its own spikes stop short.
    """
    column, row = pixels.offsets(values.shape[1:])
    weight = weights.sum(0)
    mean = (weights * values).sum(0) / weight
    inner = _INNER * fwhm
    knots = np.arange(0.3, np.log(len(row) / 2 / inner) + 0.2, 0.35)
    result = np.zeros((2, *row.shape))
    for angle in angles:
        along = (column * np.cos(angle) + row * np.sin(angle)) / inner
        across = (row * np.cos(angle) - column * np.sin(angle)) / (0.6 * fwhm)
        strip = (np.abs(across) < 4) & (np.abs(along) > 0.7)
        u, v, length = along[strip], across[strip], np.abs(along[strip])
        line = np.exp(-(v**2) / 2) * np.minimum((length - 0.7) / 0.5, 1) / length**1.5
        # Beside the brightness at each knot: the width, a tilt, and a step at the PSF's edge.
        forms = [(v**2 - 1) / 2, v * u / 4, 2 * beyond[strip]]
        design = line * np.vstack([pixels.hats(np.log(length), knots), *forms])
        weighted = design * weight[strip] / 2  # neighbouring pixels share their noise
        curvature, gradient = weighted @ design.T, weighted @ (mean - result[0])[strip]
        # The prior's width is the knots' rms beyond their noise, the best known counting most.
        known = np.diag(curvature)[: len(knots)] + 1e-300
        power = max((gradient[: len(knots)] ** 2 / known).sum() - 2 * len(knots), 0) / known.sum()
        covariance = np.linalg.inv(curvature + np.eye(len(design)) / (power + 1e-300))
        result[0, strip] += gradient @ covariance @ design
        result[1, strip] += (design * (covariance @ design)).sum(0)
    return result
