"""Images, curves and markers on axes in arcseconds, with north up and east to the left."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import FuncNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.ticker import Formatter, MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from pymc_lens.numerics.grid import Array, Grid
from pymc_lens.results.curves import Curve

INK, FAINT = "#22252b", "#8a8f99"
CYAN, BLUE, RED = "#5fe3f0", "#2a6fb0", "#d1495b"

# In inches.
_SIDE, _GAP, _LEFT, _BELOW, _ABOVE = 3.0, 0.48, 0.66, 0.55, 0.72


def panel_row(count: int, legend: bool = False) -> tuple[Figure, list[Axes]]:
    """Square panels side by side, with room for a title and a colour bar above each."""
    below = _BELOW + 0.35 * legend
    width, height = _LEFT + count * (_SIDE + _GAP) - _GAP / 2, below + _SIDE + _ABOVE
    figure = Figure(figsize=(width, height), facecolor="white")
    lefts = (_LEFT + np.arange(count) * (_SIDE + _GAP)) / width
    axes = [figure.add_axes((x, below / height, _SIDE / width, _SIDE / height)) for x in lefts]
    for ax in axes:
        quiet(ax)
        ax.set_xlabel("x, west (arcsec)", color=INK, fontsize=9)
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes[0].set_ylabel("y, north (arcsec)", color=INK, fontsize=9)
    return figure, axes


def quiet(ax: Axes) -> None:
    ax.tick_params(labelsize=8, length=2.5, color=FAINT, labelcolor=INK)
    ax.spines[:].set(color=FAINT, linewidth=0.6)
    ax.grid(False)


def show(ax: Axes, image: ArrayLike, grid: Grid, **style: Any) -> AxesImage:
    """Draw each pixel where its grid puts it on the sky, however that is flipped or turned."""
    rows, columns = grid.shape
    to_sky = Affine2D(np.block([[grid.matrix, grid.origin[:, None]], [0, 0, 1]]))
    return ax.imshow(
        image,
        origin="lower",
        extent=(-0.5, columns - 0.5, -0.5, rows - 0.5),
        transform=to_sky + ax.transData,
        aspect="equal",
        interpolation="nearest",
        **style,
    )


def frame(ax: Axes, x: Array, y: Array, margin: float = 0.0) -> None:
    """Show the square that holds these points, and `margin` arcseconds around them."""
    half = max(np.ptp(x), np.ptp(y)) / 2 + margin
    for set_limits, values in ((ax.set_xlim, x), (ax.set_ylim, y)):
        middle = (np.min(values) + np.max(values)) / 2
        set_limits(middle - half, middle + half)


def stretch(values: Array, noise: float = 0.0, top: float = 99.7, depth: float = 100) -> Normalize:
    """An asinh scale: linear near the sky, and logarithmic over at most a factor of `depth`."""
    low, high = np.percentile(values, [2, top])
    high = high if high > low else max(values.max(), low + (abs(low) or 1))
    width = max(4 * noise, (high - low) / depth)
    forward, inverse = lambda v: np.arcsinh((v - low) / width), lambda u: low + width * np.sinh(u)
    return FuncNorm((forward, inverse), vmin=low, vmax=high)


def caption(
    ax: Axes, title: str, image: AxesImage | None = None, unit: str = "", whole: bool = False
) -> None:
    """A title, and under it the colour bar of an image; `whole` keeps its ticks to integers."""
    ax.text(0, 1.145, title, transform=ax.transAxes, color=INK, size=11, weight="bold")
    ax.text(
        1, 1.145, unit, transform=ax.transAxes, color=FAINT, size=8, ha="right", parse_math=False
    )
    if image is None:
        return
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((0, 1.02, 1, 0.03)), location="top")
    norm = image.norm
    if isinstance(norm, FuncNorm):
        even = norm.inverse(np.linspace(0.1, 0.9, 4))
        ticks = [round(tick, -int(np.floor(np.log10((tick - norm.vmin) / 2)))) + 0 for tick in even]
    else:
        ticks = list(
            MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole).tick_values(*image.get_clim())
        )
    ticks = [tick for tick in ticks if norm.vmin <= tick <= norm.vmax]
    bar.set_ticks(ticks, labels=[Formatter.fix_minus(f"{tick:g}") for tick in ticks])
    bar.minorticks_off()
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=7, length=2, pad=1, color=FAINT, labelcolor=INK)


def draw_curves(
    ax: Axes,
    curves: Iterable[Curve],
    plane: str,
    color: str = CYAN,
    linewidth: float = 0.9,
    **style: Any,
) -> None:
    """Draw the "critical" curves or the "caustic" ones; radial curves are dashed."""
    for curve in curves:
        dashes = "-" if curve.tangential else "--"
        (line,) = ax.plot(*getattr(curve, plane).T, dashes, scalex=False, scaley=False, **style)
        line.set(color=color, linewidth=linewidth)
        style.pop("label", None)


def mark(
    ax: Axes, points: ArrayLike, marker: str, colour: str, label: str, size: float = 8
) -> None:
    rows = np.reshape(points, (-1, 2))
    if len(rows):
        (line,) = ax.plot(*rows.T, marker, label=label, scalex=False, scaley=False)
        line.set(color=colour, markersize=size, markerfacecolor="none")


def name_points(ax: Axes, points: Iterable, names: Iterable[str], colour: str, halo: str) -> None:
    for point, name in zip(points, names, strict=False):
        text = ax.annotate(name, point, (6, 6), textcoords="offset points", color=colour, size=9)
        text.set(parse_math=False, path_effects=[withStroke(linewidth=1.5, foreground=halo)])
