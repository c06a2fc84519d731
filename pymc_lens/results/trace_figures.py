"""Corner and trace plots."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from pymc_lens.numerics.grid import Array
from pymc_lens.results.panels import BLUE, INK, RED, quiet
from pymc_lens.results.summary import ANGLE, LENS, scalar_draws, unit_of

_CHAINS = (BLUE, "#e08e2b", "#3a9d74", RED, "#7d5ba6", "#777777")
_SYMBOLS = {"arcsec": " (″)", ANGLE: " (°)"}
_MOST = 12


def corner_figure(trace: xr.DataTree, names: Iterable[str] | None = None) -> Figure:
    """Distributions, and the 68% and 95% regions of each pair; by default of the lens."""
    series = {label: draws.ravel() for label, draws in _series(trace, names).items()}
    size = max(len(series), 1)
    side = 1.15 * size + 1.1
    figure = Figure(figsize=(side, side), facecolor="white")
    edges = {"left": 0.95 / side, "bottom": 0.95 / side, "right": 1 - 0.15 / side}
    cells = figure.add_gridspec(size, size, wspace=0.07, hspace=0.07, top=edges["right"], **edges)
    limits = {label: _limits(draws) for label, draws in series.items()}
    for row, (y_label, y) in enumerate(series.items()):
        for column, (x_label, x) in enumerate(list(series.items())[: row + 1]):
            ax = figure.add_subplot(cells[row, column], xticks=[], yticks=[])
            quiet(ax)
            if row == column:
                counts, bins = np.histogram(x, 30, limits[x_label])
                ax.stairs(counts, bins, fill=True, color=BLUE, alpha=0.75)
                ax.spines[["top", "right", "left"]].set_visible(False)
            else:
                _regions(ax, x, y, limits[x_label], limits[y_label])
            ax.set_xlim(limits[x_label])
            if row == size - 1:
                _label(ax, "x", x_label)
                ax.tick_params("x", rotation=45)
            if column == 0 and row:
                _label(ax, "y", y_label)
    figure.align_labels()
    return figure


def trace_figure(trace: xr.DataTree, names: Iterable[str] | None = None) -> Figure:
    """Each chain's draws in order, beside its distribution; by default the lens."""
    series = _series(trace, names)
    size = max(len(series), 1)
    height = 1.15 * size + 0.65
    figure = Figure(figsize=(10.4, height), facecolor="white")
    edges = {"left": 0.1, "right": 0.99, "bottom": 0.5 / height, "top": 1 - 0.15 / height}
    cells = figure.add_gridspec(size, 2, width_ratios=[8, 1], wspace=0.015, hspace=0.12, **edges)
    for row, (label, chains) in enumerate(series.items()):
        left = figure.add_subplot(cells[row, 0], xmargin=0)
        right = figure.add_subplot(cells[row, 1])
        bins = np.histogram_bin_edges(chains, 25)
        for index, draws in enumerate(chains):
            colour = _CHAINS[index % len(_CHAINS)]
            left.plot(draws, color=colour, linewidth=0.5, alpha=0.75)
            right.stairs(np.histogram(draws, bins)[0], bins, orientation="horizontal", color=colour)
        right.set_ylim(left.get_ylim())
        right.set_axis_off()
        quiet(left)
        _label(left, "y", label)
        left.tick_params(labelbottom=row == size - 1)
        if row == size - 1:
            left.set_xlabel("draw", color=INK, fontsize=9)
    figure.align_ylabels()
    return figure


def _series(trace: xr.DataTree, names: Iterable[str] | None) -> dict[str, Array]:
    """The draws that vary. With no lens among them, as when it is fixed, the first of the rest."""
    draws = scalar_draws(trace, names)
    varied = {label: d for label, d in draws if np.isfinite(d).all() and np.ptp(d) > 0}
    if names is not None:
        return varied
    labels = [label for label in LENS[:8] if label in varied] or list(varied)[:_MOST]
    return {label: varied[label] for label in labels}


def _limits(draws: Array) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.001, 0.999])
    margin = 0.08 * (high - low) or np.ptp(draws)
    return low - margin, high + margin


def _regions(ax: Axes, x: Array, y: Array, x_range: tuple, y_range: tuple) -> None:
    counts, x_edges, y_edges = np.histogram2d(x, y, 48, [x_range, y_range])
    density = gaussian_filter(counts, 1.0 + 25 / np.sqrt(len(x)))
    # Levels from the density at the draws themselves, so that smoothing widens no region.
    at_draws = np.repeat(density.ravel(), counts.ravel().astype(int))
    levels = np.unique([*np.quantile(at_draws, [0.05, 0.32]), 2 * density.max()])
    centres = [(edges[1:] + edges[:-1]) / 2 for edges in (x_edges, y_edges)]
    ax.contourf(*centres, density.T, levels, colors=["#bcd4ea", BLUE])
    ax.set_ylim(y_range)


def _label(ax: Axes, which: str, label: str) -> None:
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(MaxNLocator(3, prune="both", min_n_ticks=3))
    axis.set_major_formatter("{x:.6g}")
    text = label.replace("_", " ") + _SYMBOLS.get(unit_of(label), "")
    axis.set_label_text(text, color=INK, fontsize=8.5, parse_math=False)
