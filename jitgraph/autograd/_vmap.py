"""`vmap`: a loop over samples, which is traced once and then run for all of them together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from jitgraph._core import random
from jitgraph._core.arithmetic import to_value
from jitgraph._core.scalar import Scalar
from jitgraph._core.state import Capture, call, current
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.autograd._trees import leaves, leaves_with, map_leaves, outline
from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.overwrites import Overwrites
from jitgraph.ir.autodiff.tape import runs_user_code
from jitgraph.ir.builder import Builder, context, eagerly
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Node, Value
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.regions import inner_symbols, used_symbols
from jitgraph.ir.replay import Replay
from jitgraph.ir.types import INT64, ShapeError, TensorType
from jitgraph.passes.batch import Folds
from jitgraph.passes.dce import prune
from jitgraph.passes.sweeps import choose_sweeps
from jitgraph.passes.vectorize import Unbatchable

_SHARED_WRITE = "the function under `vmap` writes to {} that all samples share; return the new value instead"


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """`fn`, applied to each sample along an axis of its arguments, with the results stacked.

    `in_axes` is an axis, None for an argument that all samples share, or containers of those like the positional
    arguments. Keyword arguments are shared. `out_axes` says where the samples go in the results.

    >>> jitgraph.vmap(jitgraph.dot, in_axes=(0, None))(jitgraph.eye(2), jitgraph.to_tensor([3.0, 4.0])).tolist()
    [3.0, 4.0]
    """
    if not callable(fn):
        raise TypeError(f"vmap takes a function, but got {type(fn).__name__}")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        return _Samples(fn, args, kwargs, in_axes).stacked(out_axes)

    mapped.__name__, mapped.__doc__ = f"vmap({getattr(fn, '__name__', type(fn).__name__)})", fn.__doc__
    return mapped


def _axis(axis: object, rank: int, what: str) -> int:
    if type(axis) is not int:
        raise TypeError(f"vmap: the axis of {what} must be an int or None, but is {axis!r}")
    if not -rank <= axis < rank:
        raise ValueError(f"vmap: {what} has {rank} axes, so it has no axis {axis}")
    return axis % rank


class _Samples:
    """One call of a mapped function."""

    _stream: Value  # the position of the random generator before a sample
    _drawn: Value  # and after it

    def __init__(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Any) -> None:
        self._fn, self._args, self._kwargs = fn, args, kwargs
        self._in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        self._batches: dict[str, tuple[Value, int]] = {}
        for path, leaf, axis in leaves_with(args, self._in_axes, "args", "in_axes"):
            if not isinstance(leaf, Tensor):
                raise TypeError(f"vmap: {path} is {type(leaf).__name__}, not a tensor; give it None in in_axes")
            self._batches[path] = value_of(leaf), _axis(axis, leaf.ndim, path)
        if not self._batches:
            raise ValueError("vmap: no argument has an axis of samples")
        sizes = {path: value.shape[axis] for path, (value, axis) in self._batches.items()}
        first, self.count = next(iter(sizes.items()))
        for path, size in sizes.items():
            ops.check_equal(self.count, size, f"vmap: {first} has {{0}} samples, but {path} has {{1}}")

    def stacked(self, out_axes: Any) -> Any:
        results, columns = self._eagerly() if context.builder is None else self._together()
        remaining = iter(columns)

        def placed(path: str, column: Tensor, axis: Any) -> Tensor:
            value = value_of(column)
            return wrap(ops.identity(ops.move_axis(value, 0, _axis(axis, value.rank, path))))

        stacked = map_leaves(lambda *_: wrap(next(remaining)), results, 0, "result", "")
        return map_leaves(placed, stacked, out_axes, "result", "out_axes", required=True)

    def _one(self, index: Value) -> tuple[Any, list[Value]]:
        """What the function gives for one sample, and the values in that."""

        def sample(path: str, *_: Any) -> Tensor:
            value, axis = self._batches[path]
            return wrap(ops.Gather(axis)(value, index))

        assert current.capture is not None
        with current.capture.isolated("the function under `vmap`"), random.own_stream(self._stream):
            results = call(self._fn, *map_leaves(sample, self._args, self._in_axes, "args", ""), **self._kwargs)
            values = [_result_value(path, leaf) for path, leaf in leaves(results, "result")]
            self._drawn = random.position()
            return map_leaves(lambda *_: 0, results, 0, "result", ""), values

    def _together(self, is_partial: bool = False) -> tuple[Any, Sequence[Value]]:
        with Builder(is_partial=is_partial) as builder:
            index, self._stream = (builder.param(TensorType(INT64, ())) for _ in range(2))
            results, values = self._one(index)
        if self._drawn is self._stream:
            builder.params.remove(self._stream)
        carries = [random.position()] if len(builder.params) > 1 else []
        values = [self._drawn, *values] if carries else values
        body = builder.close(values, captures := builder.captures(values))
        if (varying := inner_symbols(body)) and any(dims.symbols(x.shape) & varying for x in body.results):
            raise ShapeError("vmap: the shape of a result depends on the sample, so the results cannot be stacked")
        node = Node(Loop(body, len(carries), 0, self.count, role="map"), [*carries, *captures])
        try:
            outputs = _batched(node, self.count)
        except Unbatchable:
            if builder.is_partial:
                raise
            outputs = node.op.apply(*node.inputs)[1:]
        if carries:
            random.move_to(outputs[0])
        return results, outputs[len(carries) :]

    def _eagerly(self) -> tuple[Any, Sequence[Value]]:
        with _watching():
            try:
                return self._together(is_partial=True)
            except Exception:  # the loop either gets past it, or raises it for the right sample
                if self.count == 0:
                    raise
            return self._in_turn()

    def _in_turn(self) -> tuple[Any, Sequence[Value]]:
        """For eager Python that asks for a sample's numbers, as an `if` does. This also raises what a loop would."""
        found = []
        for index in range(dims.estimate(self.count)):
            self._stream = random.position()
            found.append(self._one(Value(np.array(index, INT64))))
            random.move_to(self._drawn)
            kinds = [(outline(results), [x.type for x in values]) for results, values in (found[0], found[-1])]
            if kinds[0] != kinds[1]:
                described = (f"{shape} of {types}" for shape, types in kinds)
                raise ShapeError("vmap: sample 0 gives {}, but sample {index} gives {}".format(*described, index=index))
        return found[0][0], [ops.stack(column) for column in zip(*(values for _, values in found))]


def _result_value(path: str, leaf: object) -> Value:
    if not isinstance(leaf, Tensor | Scalar | int | float | complex):
        raise TypeError(f"vmap: {path} is {type(leaf).__name__}, which cannot be stacked")
    return to_value(leaf)


def _batched(node: Node, count: Dim) -> Sequence[Value]:
    """The carries and stacked results of a loop over samples, computed for all at once."""
    op = node.op
    assert isinstance(op, Loop)
    if runs_user_code(op.body.nodes):  # a hook or a PyLayer expects one sample
        raise Unbatchable
    if (overwrites := Overwrites()).has_any(op.body):  # only the loop knows which sample's gradient must raise
        moving = [param for param, value in zip(op.body.params[1:], node.inputs) if value.requires_grad]
        if overwrites.stale_read(op.body.nodes, op.body.reached(moving), op.body.results):
            raise Unbatchable
    node.op, replay = op.with_regions([prune(choose_sweeps(op.body))]), Replay()
    replay.sizes = {symbol: dims.of(symbol) for symbol in used_symbols(node)}
    return Folds(node).run(replay, node.inputs, 0, count)


class _Watcher(Capture):
    """Stands in for the tracer in eager mode, to refuse writes to shared tensors."""

    sees_all_births = True

    def __init__(self) -> None:
        self._born: list[set[int]] = []  # for each `vmap` that is running

    def born(self, owner: Any) -> None:
        for born in self._born:
            born.add(id(owner))

    def store(self, owner: Any, field: str, value: Any) -> None:
        if self._born and id(owner) not in self._born[-1] and field in ("_value", "grad", "hooks"):
            raise RuntimeError(_SHARED_WRITE.format("a tensor" if field == "_value" else "a gradient"))
        setattr(owner, field, value)

    @contextmanager
    def isolated(self, what: str) -> Iterator[None]:
        self._born.append(set())
        try:
            yield
        finally:
            self._born.pop()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        current.capture = None
        try:
            with eagerly():
                yield
        finally:
            current.capture = self


@contextmanager
def _watching() -> Iterator[None]:
    before = current.capture
    current.capture = before if isinstance(before, _Watcher) else _Watcher()
    try:
        yield
    finally:
        current.capture = before
