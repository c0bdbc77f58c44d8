"""Puts convolutions, and the gradients of pooling, into the forms that their kernels run fastest."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Shape
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.conv import Conv, Convolution, ConvTranspose, ConvWeightGrad
from jitgraph.ir.ops.pool import MaxPoolScatter
from jitgraph.ir.ops.shape import as_ints
from jitgraph.passes.machine import Machine
from jitgraph.passes.rules.constants import number_of
from jitgraph.passes.simplify import Simplify

_INTERLEAVING_COST = 0.1  # as a share of the convolution: the transposes around it
_STAGING_COST = 96  # of one short row, in products of one window and one filter
_FEWEST_UNROLLED_FILTERS = 192  # to repay gathering each element of each window
_MOST_UNROLLED_VECTORS = 4  # of one image's windows
_MOST_UNROLLED_ELEMENTS = 1 << 22

Rewrite = Callable[[], Value]  # emits the replacement


def _shapes(op: Convolution, inputs: Sequence[Value]) -> tuple[Shape, Shape, Shape]:
    first, second = (x.shape for x in inputs)
    return op.roles(first, second, op.result_shape(first, second))


def _as_product(op: Convolution, inputs: Sequence[Value]) -> Rewrite | None:
    """A single window that covers the whole image makes a matrix product."""
    x, w, y = _shapes(op, inputs)
    if op.groups > 1 or not x[2:] == w[2:] == op.padded(x[2:]) == op.spans(w[2:]) or dims.product(y[2:]) != 1:
        return None

    def rewrite() -> Value:
        a, b = (ops.reshape(value, (value.shape[0], dims.product(value.shape[1:]))) for value in inputs)
        if isinstance(op, ConvWeightGrad):
            return ops.reshape(ops.matmul(ops.transpose(b), a), w)
        if isinstance(op, ConvTranspose):
            return ops.reshape(ops.matmul(a, b), x)
        return ops.reshape(ops.matmul(a, ops.transpose(b)), y)

    return rewrite


def _as_forward(op: Convolution, inputs: Sequence[Value]) -> Rewrite | None:
    """Without a stride, a transposed depthwise convolution is one with the filters reversed."""
    x, w, y = _shapes(op, inputs)
    if not isinstance(op, ConvTranspose) or w[:2] != (op.groups, 1) or max(op.strides) > 1:
        return None
    padding = tuple((span - 1 - low, span - 1 - high) for span, (low, high) in zip(op.spans(w[2:]), op.padding))
    forward = Conv(op.strides, padding, op.dilations, op.groups)
    if not all(dims.at_most(0, size) for pair in padding for size in pair) or forward.result_shape(y, w) != x:
        return None
    return lambda: forward(inputs[0], ops.reshape(ops.flip(ops.reshape(inputs[1], (w[0], dims.product(w[1:]))), 1), w))


def _as_unrolled(op: Convolution, inputs: Sequence[Value], machine: Machine) -> Rewrite | None:
    """With few windows and many filters, a weight's gradient is a product with a copy of each window.

    The kernel, which has the windows along its lanes, would spend most of its time adding those up.
    """
    x, w, y = _shapes(op, inputs)
    if not isinstance(op, ConvWeightGrad) or op.groups > 1 or not all(isinstance(n, int) and n for n in x + w + y):
        return None
    images, filters, windows, depth = map(dims.estimate, (y[0], y[1], dims.product(y[2:]), dims.product(w[1:])))
    if filters < _FEWEST_UNROLLED_FILTERS or windows > _MOST_UNROLLED_VECTORS * machine.lanes(inputs[0].dtype.itemsize):
        return None
    if images * windows * depth > _MOST_UNROLLED_ELEMENTS:
        return None

    def rewrite() -> Value:
        plane = as_ints(x[2:])
        zero = math.prod(plane)  # the position that stands for all padding
        positions = op.pad(np.arange(zero).reshape(1, 1, *plane), zero)
        index = np.stack([positions[key].ravel() for key in op.taps(as_ints(w[2:]), as_ints(y[2:]))], axis=1)
        image, grad = (ops.reshape(value, (*value.shape[:2], dims.product(value.shape[2:]))) for value in inputs)
        image = ops.Concat(2)(image, ops.full((*x[:2], 1), 0, image.dtype))
        copies = ops.move_axis(ops.Gather(2)(image, ops.constant(index)), 2, 1)
        left = ops.reshape(ops.move_axis(grad, 0, 1), (filters, images * windows))
        return ops.reshape(ops.matmul(left, ops.reshape(copies, (images * windows, depth))), w)

    return rewrite


def _interleaved(op: Convolution, inputs: Sequence[Value], machine: Machine) -> Rewrite | None:
    """Images that leave many lanes empty become one, with the batch as an axis that the kernel does not span."""
    x, w, y = _shapes(op, inputs)
    windows, width, filters = dims.product(y[2:]), y[-1], w[0] // op.groups
    if not (isinstance(windows, int) and isinstance(width, int) and isinstance(filters, int)) or x[0] in (0, 1):
        return None
    idle = -windows % machine.lanes(inputs[0].dtype.itemsize)
    if not windows * filters or idle / windows < _INTERLEAVING_COST + _STAGING_COST / (width * filters):
        return None

    def joined(image: Value) -> Value:
        return ops.unsqueeze(ops.move_axis(image, 0, 1), 0)

    def rewrite() -> Value:
        deeper = dataclasses.replace(
            op, strides=(1, *op.strides), padding=((0, 0), *op.padding), dilations=(1, *op.dilations)
        )
        if isinstance(deeper, ConvWeightGrad):
            return ops.reshape(dataclasses.replace(deeper, kernel=(1, *w[2:]))(*map(joined, inputs)), w)
        if isinstance(deeper, ConvTranspose):
            deeper = dataclasses.replace(deeper, sizes=(x[0], *x[2:]))
        out = deeper(joined(inputs[0]), ops.unsqueeze(inputs[1], 2))
        return ops.move_axis(ops.reshape(out, out.shape[1:]), 0, 1)

    return rewrite


def _before_scatter(op: Op, inputs: Sequence[Value]) -> Rewrite | None:
    """The gradient of a ReLU or a bias under a max pool can be taken at the winners alone."""
    match op, [x.node for x in inputs]:
        case ops.Reduce("sum", axes), [Node(MaxPoolScatter() as scatter, [image, _, values])]:
            if set(axes) >= set(range(2, image.rank)) and scatter.padded(image.shape[2:]) == image.shape[2:]:
                return lambda: op(values)
        case ops.where, [Node(ops.less, [bound, tested]), Node(MaxPoolScatter() as scatter, [image, peaks, values]), _]:
            if (
                tested is image
                and not bound.rank
                and number_of(inputs[2]) == 0
                and inputs[2].shape in ((), image.shape)
            ):
                return lambda: scatter(image, peaks, ops.mask(bound < peaks, values))
    return None


def _rewrite_for(op: Op, inputs: Sequence[Value], machine: Machine) -> Rewrite | None:
    if isinstance(op, Convolution):
        rewrite = _as_product(op, inputs) or _as_forward(op, inputs)
        return rewrite or _as_unrolled(op, inputs, machine) or _interleaved(op, inputs, machine)
    return _before_scatter(op, inputs)


class _Rewriter(Simplify):
    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self._machine = machine

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        rewrite = None if node.op.regions else _rewrite_for(node.op.sized(self), inputs, self._machine)
        return super().visit(node, inputs) if rewrite is None else [rewrite()]


def rewrite_convolutions(program: Region, machine: Machine) -> Region:
    applies = any(_rewrite_for(node.op, node.inputs, machine) for node in program.walk())
    return _Rewriter(machine).simplified(program) if applies else program
