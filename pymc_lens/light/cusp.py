"""A quadrature rule for the pixels around a cusp, where midpoints can be wrong many times over.

Along each axis, the nodes of a pixel are Gauss-Legendre in asinh(distance from the cusp), so they
crowd towards it and move smoothly with it. The rule gives what to add to the rays' mean: these
nodes count positively and the pixel's own rays negatively, and both fade out with distance.
"""

import numpy as np

from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.jit import inline, jit
from pymc_lens.numerics.vector_math import exp

_SIDE = 5  # pixels
_ORDER = 10
_FINEST = 0.004  # pixels: nodes crowd no closer within this distance
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(_ORDER)


@inline
def _to_pixel(affine: Array) -> tuple[float, float, float, float]:
    a, b, c, d = affine[0, 0], affine[0, 1], affine[1, 0], affine[1, 1]
    return d / (a * d - b * c), -b / (a * d - b * c), -c / (a * d - b * c), a / (a * d - b * c)


@jit
def _axis(cusp: float) -> tuple[int, Array, Array]:
    """Along one axis: the first pixel, the pixels' fades and their nodes.

    Fades are a row, and nodes a plane of positions and one of weights. After them come their
    derivatives by the cusp's position.
    """
    start = int(np.floor(cusp + 0.5)) - _SIDE // 2
    fades, nodes = np.empty((2, _SIDE)), np.empty((4, _SIDE, _ORDER))
    for k in range(_SIDE):
        offset = start + k - cusp
        inside = min(max(_SIDE / 2 - abs(offset), 0.0), 1.0)
        fade = inside**3 * (10 - 15 * inside + 6 * inside**2)
        fade_by = 30 * (inside * (1 - inside)) ** 2 * np.sign(offset)
        fades[0, k], fades[1, k] = fade, fade_by
        low, high = np.arcsinh((offset - 0.5) / _FINEST), np.arcsinh((offset + 0.5) / _FINEST)
        low_by = -1 / np.sqrt((offset - 0.5) ** 2 + _FINEST**2)
        high_by = -1 / np.sqrt((offset + 0.5) ** 2 + _FINEST**2)
        span, span_by = (high - low) / 2, (high_by - low_by) / 2
        for j in range(_ORDER):
            growth, t_by = exp(low + span * (1 + _NODES[j])), low_by + span_by * (1 + _NODES[j])
            sinh, cosh = _FINEST * (growth - 1 / growth) / 2, _FINEST * (growth + 1 / growth) / 2
            weight = _WEIGHTS[j] * span * cosh
            weight_by = _WEIGHTS[j] * (span_by * cosh + span * sinh * t_by)
            nodes[0, k, j], nodes[1, k, j] = cusp + sinh, fade * weight
            nodes[2, k, j], nodes[3, k, j] = 1 + cosh * t_by, fade * weight_by + fade_by * weight
    return start, fades, nodes


@jit
def rule(
    x0: float, y0: float, x: Array, y: Array, counts: Array, first: Array, affine: Array
) -> tuple[Array, Array, Array]:
    """The rule for a cusp at (x0, y0), given the arrays of a `Rays`.

    Returns
    -------
    pixels
        A row for each: its row and column in the image, and the range of its nodes.
    nodes
        Their x, y and weight.
    slopes
        For `centre_pullback`: how the nodes' columns, rows and weights follow the cusp's.
    """
    a, b, c, d = _to_pixel(affine)
    dx, dy = x0 - affine[0, 2], y0 - affine[1, 2]
    column, row = a * dx + b * dy, c * dx + d * dy
    height, width = counts.shape
    if not (-_SIDE < column < width + _SIDE and -_SIDE < row < height + _SIDE):
        column = row = -float(_SIDE)
    left, fade_across, across = _axis(column)
    bottom, fade_up, up = _axis(row)
    pixels, used, size = np.empty((_SIDE**2, 4), np.int64), 0, 0
    for j in range(max(bottom, 0), min(bottom + _SIDE, height)):
        for i in range(max(left, 0), min(left + _SIDE, width)):
            if counts[j, i] > 0:
                pixels[used, 0], pixels[used, 1], pixels[used, 2] = j, i, size
                size += _ORDER**2 + counts[j, i] ** 2
                pixels[used, 3] = size
                used += 1
    nodes, slopes = np.empty((3, size)), np.empty((4, size))
    (xx, xy, x_origin), (yx, yy, y_origin) = affine
    for j, i, start, stop in pixels[:used]:
        h, v, k = i - left, j - bottom, np.uint64(start)
        for m in range(_ORDER):
            height_m, weight_m = up[0, v, m], up[1, v, m]
            for n in range(_ORDER):
                nodes[0, k] = xx * across[0, h, n] + xy * height_m + x_origin
                nodes[1, k] = yx * across[0, h, n] + yy * height_m + y_origin
                nodes[2, k] = across[1, h, n] * weight_m
                slopes[0, k], slopes[1, k] = across[2, h, n], up[2, v, m]
                slopes[2, k] = across[3, h, n] * weight_m
                slopes[3, k] = across[1, h, n] * up[3, v, m]
                k += np.uint64(1)
        share = -1 / counts[j, i] ** 2
        for ray in range(first[j, i], first[j, i] + stop - start - _ORDER**2):
            nodes[0, k], nodes[1, k] = x[ray], y[ray]
            nodes[2, k] = share * fade_across[0, h] * fade_up[0, v]
            slopes[0, k] = slopes[1, k] = 0.0
            slopes[2, k] = share * fade_across[1, h] * fade_up[0, v]
            slopes[3, k] = share * fade_across[0, h] * fade_up[1, v]
            k += np.uint64(1)
    return pixels[:used], nodes, slopes


@jit
def centre_pullback(
    affine: Array, slopes: Array, d_x: Array, d_y: Array, d_weight: Array
) -> tuple[float, float]:
    """The gradient for the cusp's x and y, from those for its nodes."""
    (xx, xy, _), (yx, yy, _) = affine
    d_column = d_row = 0.0
    for k in range(d_x.size):
        d_column += (xx * d_x[k] + yx * d_y[k]) * slopes[0, k] + d_weight[k] * slopes[2, k]
        d_row += (xy * d_x[k] + yy * d_y[k]) * slopes[1, k] + d_weight[k] * slopes[3, k]
    a, b, c, d = _to_pixel(affine)
    return a * d_column + c * d_row, b * d_column + d * d_row
