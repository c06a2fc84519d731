"""The solver inside a PyTensor graph."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad, disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify
from scipy.optimize import linear_sum_assignment

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value, is_symbolic, vector
from pymc_lens.quasar.optics import LensGraph, Optics, is_numeric, optics
from pymc_lens.quasar.positions import Positions
from pymc_lens.quasar.solver import Images, find_images
from pymc_lens.quasar.source_fit import fit_source


class _SolverOp(Op):
    """Takes the values of a lens's parameters, and has no gradient of its own."""

    graph: LensGraph
    shape: tuple[int, ...]

    def make_node(self, *inputs: Value) -> Apply:
        return Apply(self, list(inputs), [pt.tensor(dtype="float64", shape=self.shape)])

    def infer_shape(self, node: Apply, shapes: Sequence) -> list:
        return [self.shape]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        return [disconnected_type() for _ in inputs]


@numba_funcify.register(_SolverOp)
def _funcify(op: _SolverOp, node: Apply, **options: Any) -> Any:
    # The search is driven from Python by design, so PyTensor's warning of that is only noise.
    with warnings.catch_warnings(action="ignore"):
        return generate_fallback_impl(op, node, **options)


class NearestImages(_SolverOp):
    """Rows x and y of the images nearest to rough positions, one each; NaN if there are too few."""

    def __init__(self, graph: LensGraph, near: Array) -> None:
        self.graph, self.near, self.shape = graph, near, near.shape

    def perform(self, node: Apply, inputs: Sequence[Any], storage: list) -> None:
        storage[0][0] = _nearest(self.graph.at(list(inputs[1:])), inputs[0], self.near)


class ExtraImages(_SolverOp):
    """−∞ where the lens predicts an image that should have been seen and was not, or else 0."""

    #: Nested sampling applies a term with this mark to its weighted points, not at every step.
    veto = True

    def __init__(self, graph: LensGraph, positions: Positions, limit: float) -> None:
        self.graph, self.positions, self.limit, self.shape = graph, positions, limit, ()

    def perform(self, node: Apply, inputs: Sequence[Any], storage: list) -> None:
        extra = has_extra_image(self.graph.at(list(inputs)), self.positions, self.limit)
        storage[0][0] = np.array(-np.inf if extra else 0.0)


def has_extra_image(lens: Optics, positions: Positions, limit: float = 0.1) -> bool:
    """Whether an unseen image is brighter than `limit` times the faintest one seen."""
    fit = fit_source(lens, positions)
    threshold = limit * np.abs(fit.magnification).min()
    try:
        images = find_images(lens, fit.x, fit.y, core=np.clip(threshold / 20, 1e-4, 1e-2))
    except InputError:
        return True
    _, seen = _match(images, np.array([positions.x, positions.y]))
    return bool(np.any(np.abs(np.delete(images.magnification, seen)) > threshold))


def follow_images(lens: Mass, source_x: Value, source_y: Value, near: Array) -> tuple[Value, Value]:
    """The images nearest to `near`, whose rows are x and y, with their exact gradients."""
    source = vector(source_x, source_y)
    if is_numeric(lens) and not is_symbolic(source):
        return tuple(_nearest(optics(lens), source, near))
    graph = LensGraph(lens)
    found = NearestImages(graph, near)(pt.as_tensor(source), *graph.parameters)
    x, y = found[0], found[1]
    # A Newton step from the solution has length zero and derivative A⁻¹ d(β − trace(θ)), which
    # is what the implicit function theorem asks for.
    traced_x, traced_y = lens.trace(x, y)
    xx, xy, yy = (disconnected_grad(pt.as_tensor(term)) for term in lens.hessian(x, y))
    dx, dy, det = source_x - traced_x, source_y - traced_y, (1 - xx) * (1 - yy) - xy**2
    return x + ((1 - yy) * dx + xy * dy) / det, y + (xy * dx + (1 - xx) * dy) / det


def _nearest(lens: Optics, source: Array, near: Array) -> Array:
    try:
        images = find_images(lens, *source)
    except InputError:
        return np.full(near.shape, np.nan)
    # Otherwise a demagnified central image could stand in for one that has gone.
    bright = np.abs(images.magnification) > 1e-3
    images = Images(*(column[bright] for column in images))
    if len(images.x) < near.shape[1]:
        return np.full(near.shape, np.nan)
    return np.array([images.x, images.y])[:, _match(images, near)[1]]


def _match(images: Images, near: Array) -> tuple[Array, Array]:
    return linear_sum_assignment(
        (near[0, :, None] - images.x) ** 2 + (near[1, :, None] - images.y) ** 2
    )
