"""The recurrences of the built-in cells: one step, or a whole sequence as one loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from jitgraph._arguments import matching, require_kind, require_rank
from jitgraph._core.arithmetic import to_value
from jitgraph._core.tensor import Tensor, wrap
from jitgraph.ir import composites, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import FLOATS, INT64

States: TypeAlias = Sequence[Value]
GivenStates: TypeAlias = Tensor | list[Tensor] | tuple[Tensor, ...] | None
LastStates: TypeAlias = Tensor | tuple[Tensor, ...]

NO_STEPS = "a recurrent layer needs at least one time step"


def _gates(x: Value, count: int) -> list[Value]:
    size = x.shape[1] // count
    return [ops.slice_axis(x, 1, gate * size, size) for gate in range(count)]


def _gru(from_input: Value, from_state: Value, states: States) -> States:
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = _gates(from_input, 3), _gates(from_state, 3)
    candidate = ops.tanh(x_new + ops.sigmoid(x_reset + h_reset) * h_new)
    return [(states[0] - candidate) * ops.sigmoid(x_update + h_update) + candidate]


def _lstm(from_input: Value, from_state: Value, states: States) -> States:
    admit, keep, candidate, emit = _gates(from_input + from_state, 4)
    memory = ops.sigmoid(keep) * states[1] + ops.sigmoid(admit) * ops.tanh(candidate)
    return [ops.sigmoid(emit) * ops.tanh(memory), memory]


_UPDATES: dict[str, Callable[[Value, Value, States], States]] = {
    "tanh": lambda from_input, from_state, states: [ops.tanh(from_input + from_state)],
    "relu": lambda from_input, from_state, states: [composites.relu(from_input + from_state)],
    "gru": _gru,
    "lstm": _lstm,
}


class _Cell(NamedTuple):
    """A cell's weights, transposed once for all its steps."""

    kind: str
    weight_ih: Value
    weight_hh: Value
    bias_ih: Value
    bias_hh: Value
    projection: Value | None = None


def _prepare(kind: str, weights: Sequence[Tensor], x: Value) -> _Cell:
    weight_ih, weight_hh, bias_ih, bias_hh, *projection = (matching(w, x, "a recurrent cell") for w in weights)
    return _Cell(kind, ops.transpose(weight_ih), ops.transpose(weight_hh), bias_ih, bias_hh, *projection)


def _initial_states(cell: _Cell, given: GivenStates, x: Value) -> States:
    """The states as a list, for inputs `x` whose last two axes are the batch and the features."""
    sizes = [cell.weight_hh.shape[0], *([cell.weight_hh.shape[1] // 4] if cell.kind == "lstm" else [])]
    if given is None:
        return [ops.full((x.shape[-2], size), 0, x.dtype) for size in sizes]
    states = given if isinstance(given, list | tuple) else [given]
    if len(states) != len(sizes):
        raise ValueError(f"this cell has {len(sizes)} states, but got {len(states)}")
    what = "the state of a recurrent cell"
    return [ops.conform(matching(state, x, what), (x.shape[-2], size), what) for state, size in zip(states, sizes)]


def _advance(cell: _Cell, from_input: Value, states: States) -> States:
    hidden, *rest = _UPDATES[cell.kind](from_input, ops.matmul(states[0], cell.weight_hh) + cell.bias_hh, states)
    return [hidden if cell.projection is None else ops.matmul(hidden, cell.projection), *rest]


def _public(states: States) -> LastStates:
    return wrap(states[0]) if len(states) == 1 else tuple(map(wrap, states))


def step(kind: str, weights: Sequence[Tensor], inputs: Tensor, states: GivenStates) -> tuple[Tensor, LastStates]:
    """The output and the new states after inputs of shape [batch, features]."""
    x = require_kind(to_value(inputs), FLOATS, "a recurrent cell")
    require_rank(x, "a recurrent cell", 2, 2)
    cell = _prepare(kind, weights, x)
    new = _public(_advance(cell, ops.matmul(x, cell.weight_ih) + cell.bias_ih, _initial_states(cell, states, x)))
    return new[0] if isinstance(new, tuple) else new, new


def scan(
    kind: str,
    weights: Sequence[Tensor],
    inputs: Tensor,
    states: GivenStates,
    sequence_length: Tensor | None,
    time_major: bool,
    reverse: bool,
) -> tuple[Tensor, LastStates]:
    """Every step's output, and the last states. A sample's states stand still past its `sequence_length`."""
    x = require_kind(to_value(inputs), FLOATS, "a recurrent layer")
    require_rank(x, "a recurrent layer", 3, 3)
    x = x if time_major else ops.move_axis(x, 1, 0)
    ops.check_at_most(1, x.shape[0], NO_STEPS)
    cell = _prepare(kind, weights, x)
    scanned = [ops.matmul(x, cell.weight_ih) + cell.bias_ih]  # one tall product for all steps
    if sequence_length is not None:
        scanned.append(_within(sequence_length, x))

    def body(index: Value, old: States, rows: States) -> States:
        new = _advance(cell, rows[0], old)
        kept = new if len(rows) == 1 else [ops.where(rows[1], *pair) for pair in zip(new, old)]
        return [*kept, new[0]]

    _, *last, outputs = loop(body, _initial_states(cell, states, x), scanned, x.shape[0], bool(reverse))
    return wrap(outputs if time_major else ops.move_axis(outputs, 0, 1)), _public(last)


def _within(sequence_length: Tensor, x: Value) -> Value:
    """[time, batch, 1]: which steps of the time-major `x` are not padding."""
    lengths = ops.conform(to_value(sequence_length), x.shape[1:2], "sequence_length")
    return ops.positions(x.shape, 0) < ops.unsqueeze(ops.cast(lengths, INT64), 1)


def zero_padding(outputs: Tensor, sequence_length: Tensor, time_major: bool) -> Tensor:
    """`outputs` with zeros past each sample's length."""
    axis = 0 if time_major else 1
    x = ops.move_axis(to_value(outputs), axis, 0)
    return wrap(ops.move_axis(ops.mask(_within(sequence_length, x), x), 0, axis))


def select_rows(keep: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """For each position along the first axis, `new` where `keep` holds and `old` elsewhere."""
    flags, value = to_value(keep), to_value(new)
    return wrap(ops.where(ops.reshape(flags, (*flags.shape, *[1] * (value.rank - 1))), value, to_value(old)))
