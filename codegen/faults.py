"""The Python side of a running program: its errors, and its calls to host ops."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

from jitgraph.codegen.llvm.sizes import LARGEST, Sizes
from jitgraph.codegen.runtime import entry
from jitgraph.codegen.runtime.native import out_of_memory
from jitgraph.codegen.schedule.limits import MAX_BYTES
from jitgraph.codegen.schedule.steps import Fits, Require
from jitgraph.ir import dims
from jitgraph.ir.builder import eagerly, grad_mode
from jitgraph.ir.graph import Location, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops import Check
from jitgraph.ir.ops.host import HostCall
from jitgraph.ir.replay import Replay, note_location
from jitgraph.ir.types import Array, ShapeError


class SizeOverflowError(ValueError, MemoryError):
    """NumPy raises either, depending on which of an op's arrays it comes to first."""


def _located(error: Exception, location: Location | None) -> Exception:
    note_location(error, location)
    return error


def no_memory(location: Location | None, size: int) -> None:
    try:
        out_of_memory(size)
    except MemoryError as error:
        raise _located(error, location) from None


def failed_check(op: Check, location: Location | None, *numbers: int) -> Exception:
    return _located(op.exception(numbers), location)


def wrong_argument_size(index: int, axis: int, size: int, wanted: int) -> Exception:
    return ShapeError(f"axis {axis} of argument {index} has size {size}, but the other arguments make it {wanted}")


def wrong_host_size(op: Op, location: Location | None, size: int, wanted: int) -> Exception:
    return _located(ShapeError(f"{op.name} gave a result with size {size} where {wanted} was expected"), location)


def emit_requirement(call: entry.Invocation, step: Require, sizes: Sizes, location: Location | None) -> None:
    ranks, message = [len(shape) for shape in step.shapes], step.message

    def error(*numbers: int) -> Exception:
        rest = iter(numbers)
        shapes = ", ".join(str(list(itertools.islice(rest, rank))) for rank in ranks)
        return _located(ShapeError(f"{message} {shapes}"), location)

    margins, has_overflowed = sizes.checked(step.margins)
    broken = functools.reduce(operator.or_, [margin < 0 for margin in margins], has_overflowed)
    call.fail_if(broken, error, *sizes.of(itertools.chain(*step.shapes)))


def emit_size_limit(call: entry.Invocation, step: Fits, sizes: Sizes, location: Location | None) -> None:
    itemsize = step.itemsize

    def error(has_overflowed: int, size: int, *shape: int) -> Exception:
        if not has_overflowed:
            no_memory(location, size)
        listed = ", ".join("more than int64 holds" if abs(n) == LARGEST else str(n) for n in shape)
        what = f"a tensor of the shape [{listed}] is too big" if itemsize else "a size is too big for int64"
        return _located(SizeOverflowError(what), location)

    (size, *shape), has_overflowed = sizes.checked([dims.product(step.shape) * itemsize, *step.shape])
    call.fail_if(has_overflowed | (size > MAX_BYTES), error, has_overflowed, size, *shape)


def run_on_host(op: Op, symbols: Sequence[dims.Symbol], location: Location | None, *arrays: Array) -> Sequence[Array]:
    """The last arrays are the values of the `symbols` that the op's attributes name."""
    try:
        if isinstance(op, HostCall):  # it may run on every step, with caches that the step has just emptied
            return op.function(arrays)
        count, replay = len(arrays) - len(symbols), Replay()
        replay.sizes = {symbol: int(size) for symbol, size in zip(symbols, arrays[count:])}
        with eagerly(), grad_mode(False):
            return [value.array for value in op.replay([Value(array) for array in arrays[:count]], replay)]
    except Exception as error:
        note_location(error, location)
        raise
