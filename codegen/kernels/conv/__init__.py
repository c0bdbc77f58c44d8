"""Native convolution and pooling. Importing this registers their lowerings."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from jitgraph.codegen.kernels.conv import depthwise, kernels, pooling
from jitgraph.codegen.kernels.conv.epilogue import Epilogue
from jitgraph.codegen.kernels.conv.problem import Problem, SlidingAxis, merge_axes
from jitgraph.codegen.kernels.library import DenseArray, LibraryCall, lowering
from jitgraph.codegen.llvm import half
from jitgraph.codegen.llvm.registers import F16, F32, Index, Reg, is_static, storage_type
from jitgraph.ir.ops.conv import Conv, Convolution, ConvTranspose, ConvWeightGrad
from jitgraph.ir.ops.pool import MaxPoolGather, MaxPoolScatter, Pooling
from jitgraph.ir.ops.sliding import Sliding
from jitgraph.ir.types import FLOAT16, FLOAT32

_KERNELS = {Conv: kernels.forward, ConvTranspose: kernels.transposed, ConvWeightGrad: kernels.weight_gradient}


@lowering(Convolution)
def _convolve(call: LibraryCall, op: Convolution) -> None:
    def emit(operands: Sequence[DenseArray]) -> None:
        x, w, y = op.roles(*operands)
        axes = merge_axes(_axes(call, op, x.shape, y.shape, w.shape[2:]))
        sizes = x.shape[0], op.groups, w.shape[1], w.shape[0] // op.groups
        epilogue = Epilogue(call) if call.epilogue and operands[-1] is call.outputs[0] else None
        problem = Problem(storage_type(x.dtype), x.data, w.data, y.data, *sizes, axes, epilogue)
        if isinstance(op, Conv) and depthwise.suits(problem):
            depthwise.forward(call.e, problem)
        elif isinstance(op, ConvTranspose) and depthwise.suits_transposed(problem):
            depthwise.transposed(call.e, problem)
        else:
            _KERNELS[type(op)](call.e, problem, call.scratch)

    _, w, y = op.roles(*call.inputs, *call.outputs)
    call.flops = 2 * math.prod(y.shape) * math.prod(w.shape[1:])
    _lower(call, [*call.inputs, *call.outputs], emit)


@lowering(Pooling)
def _pool(call: LibraryCall, op: Pooling) -> None:
    def emit(operands: Sequence[DenseArray]) -> None:
        x, peaks, *rest = operands
        axes = _axes(call, op, x.shape, peaks.shape, op.kernel)
        planes = pooling.Planes(storage_type(x.dtype), x.data, peaks.data, x.shape[0] * x.shape[1], axes)
        if isinstance(op, MaxPoolScatter):
            pooling.scatter(call.e, planes, rest[0].data, rest[1].data, overlaps=op.overlaps)
        elif isinstance(op, MaxPoolGather):
            pooling.gather(call.e, planes, rest[0].data, rest[1].data)
        else:
            pooling.maximum(call.e, planes)

    peaks = [*call.inputs, *call.outputs][1]
    call.flops = math.prod(peaks.shape) * math.prod(op.kernel)
    _lower(call, [peaks], emit)


def _axes(
    call: LibraryCall, op: Sliding, image: Sequence[Index], windows: Sequence[Index], kernel: Sequence[Index]
) -> list[SlidingAxis]:
    befores = [call.dim(before) for before, _ in op.padding]
    return list(map(SlidingAxis, image[2:], windows[2:], kernel, op.strides, op.dilations, befores))


def _lower(call: LibraryCall, needed: Sequence[DenseArray], emit: Callable[[Sequence[DenseArray]], None]) -> None:
    """Hand the operands and the result to `emit`, at least as wide as float32. If one `needed` is empty, give zeros."""
    e, (out,) = call.e, call.outputs
    sizes = [size for operand in needed for size in operand.shape]
    is_empty = any(is_static(size, 0) for size in sizes)
    smallest: Index = 0 if is_empty else 1
    for size in dict.fromkeys(size for size in sizes if isinstance(size, Reg) and not is_empty):
        smallest = e.minimum(smallest, size)
    if not is_static(smallest, 1):
        with e.only_if(smallest < 1):
            e.fill_bytes(out.data, 0, math.prod(out.shape) * out.dtype.itemsize)
            _finish_all(call)
    if not is_empty:
        with e.only_if(smallest > 0):
            if out.dtype == FLOAT16:
                _in_float32(call, emit)
            else:
                emit([*call.inputs, out])


def _in_float32(call: LibraryCall, emit: Callable[[Sequence[DenseArray]], None]) -> None:
    e, (out,) = call.e, call.outputs
    wide = [DenseArray(call.scratch(4 * math.prod(x.shape)), FLOAT32, x.shape) for x in (*call.inputs, out)]
    for source, target in zip(call.inputs, wide):
        with e.kernel("widen"), e.loop(0, math.prod(source.shape)) as index:
            e.store(half.widen(e, e.load(F16, source.data, index)), target.data, index)
    emit(wide)
    with e.kernel("narrow"), e.loop(0, math.prod(out.shape)) as index:
        e.store(half.narrow(e, e.load(F32, wide[-1].data, index)), out.data, index)
    _finish_all(call)


def _finish_all(call: LibraryCall) -> None:
    images, channels, *sizes = call.outputs[0].shape
    if call.epilogue:
        with call.e.loop(0, images) as image:
            Epilogue(call).apply(image, (0, channels), 0, math.prod(sizes))
