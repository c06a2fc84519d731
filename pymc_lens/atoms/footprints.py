"""Sparse matrices from the source plane to whitened pixels, for proposals."""

import numpy as np
from scipy import sparse

from pymc_lens.numerics.arrays import Array

_LARGEST_CORE = 7.5  # Pixels
_CORE_ERROR = 5e-4  # Of the PSF's sum of squares


def bilinear(column: Array, row: Array, shape: tuple[int, ...]) -> sparse.csr_array:
    """The weight of each pixel of a grid at each point (rows), with zeros beyond the grid."""
    columns = np.floor(column)[:, None] + [0, 1, 0, 1]
    rows = np.floor(row)[:, None] + [0, 0, 1, 1]
    weights = (1 - np.abs(columns - column[:, None])) * (1 - np.abs(rows - row[:, None]))
    inside = (columns >= 0) & (columns < shape[1]) & (rows >= 0) & (rows < shape[0])
    pixels = (rows * shape[1] + columns)[inside].astype(np.int32)
    starts = np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
    return sparse.csr_array((weights[inside], pixels, starts), (column.size, shape[0] * shape[1]))


def _core(kernel: Array) -> Array:
    """The PSF cut to a disc, over which the light of its wings is spread.

    Keeping that light keeps the response to wide atoms right as well as that to narrow ones.
    """
    middle = np.array(kernel.shape)[:, None, None] // 2
    distance = np.hypot(*(np.indices(kernel.shape) - middle))
    for radius in np.arange(1.5, _LARGEST_CORE + 0.5):
        disc = distance < radius
        core = np.where(disc, kernel + kernel[~disc].sum() / disc.sum(), 0.0)
        if np.sum((core - kernel) ** 2) < _CORE_ERROR * np.sum(kernel**2):
            break
    return core


def response(
    white: sparse.sparray, kernel: Array, margins: Array, shape: tuple[int, ...]
) -> sparse.csr_array:
    """`white` times the blur by the PSF's core, acting on the frame with its margins."""
    core = _core(kernel)
    taps = np.argwhere(core != 0)[::-1]
    offsets = margins + np.array(kernel.shape) // 2 - taps
    height, width = shape + 2 * margins
    rows, columns = np.indices(shape).reshape(2, -1, 1) + offsets.T[:, None, :]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    weights = np.broadcast_to(core[*taps.T], inside.shape)[inside]
    starts = np.concatenate([[0], np.cumsum(inside.sum(axis=1))]).astype(np.int32)
    sources = (rows * width + columns)[inside].astype(np.int32)
    blur = sparse.csr_array((weights, sources, starts), (len(inside), height * width))
    return sparse.csr_array(white) @ blur
