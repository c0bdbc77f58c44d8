"""Layers that run cells over sequences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import as_tensor, choose, positive
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.joining import concat, flip, stack
from jitgraph.ir.types import ShapeError
from jitgraph.nn import functional as F
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._layers.cells import BuiltinCell, GRUCell, LSTMCell, SimpleRNNCell
from jitgraph.nn._layers.containers import LayerList
from jitgraph.nn._layers.nests import Nests
from jitgraph.nn._parameters import Attr
from jitgraph.nn.functional import _recurrent

api = Section("Recurrent", "jitgraph.nn")


class _Runner(Layer):
    """What `RNN` and `BiRNN` share. It is a method so that a compiled function rewrites it."""

    time_major: bool

    def _run(self, cell: Any, reverse: bool, inputs: Any, states: Any, lengths: Tensor | None, kwargs: Any) -> Any:
        is_builtin = type(cell) in (SimpleRNNCell, GRUCell, LSTMCell) and "forward" not in cell.__dict__
        if is_builtin and not (cell._hook_chain or kwargs):
            return _recurrent.scan(cell._kind, cell._weights(), inputs, states, lengths, self.time_major, reverse)
        # The user's code must run once for each step.
        axis = 0 if self.time_major else 1
        if states is None:
            states = cell.get_initial_states(inputs, batch_dim_idx=1 - axis)
        elif isinstance(cell, BuiltinCell) and isinstance(states, list):
            states = states[0] if len(states) == 1 else tuple(states)
        steps = Nests.first_leaf(inputs).shape[axis]
        if steps < 1:
            raise ShapeError(_recurrent.NO_STEPS)
        lengths = None if lengths is None else as_tensor(lengths)
        outputs = []
        for count in range(steps):
            time = steps - 1 - count if reverse else count
            row = Nests.map_leaves(lambda x, t=time: x[:, t] if axis else x[t], inputs)
            output, new = cell(row, states, **kwargs)
            if lengths is not None:
                new = Nests.map_leaves(lambda *pair, t=time: _recurrent.select_rows(lengths > t, *pair), new, states)
            states = new
            outputs.append(output)
        if isinstance(outputs[0], Tensor):
            stacked = stack(outputs, axis)
        else:
            stacked = Nests.map_leaves(lambda *rows: stack(rows, axis), *outputs)
        return Nests.map_leaves(lambda x: flip(x, axis), stacked) if reverse else stacked, states


@api
class RNN(_Runner):
    """Runs `cell` over inputs [batch, time, ...], or [time, batch, ...] if `time_major`.

    Returns every step's output and the last states. A sample's states stand still past its `sequence_length`. With
    `is_reverse` it runs from the last step to the first.
    """

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> Any:
        return self._run(self.cell, self.is_reverse, inputs, initial_states, sequence_length, kwargs)


@api
class BiRNN(_Runner):
    """Runs `cell_fw` forwards and `cell_bw` backwards, and joins their outputs. States are a pair, one for each."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> Any:
        before, after = (None, None) if initial_states is None else initial_states
        forwards, last = self._run(self.cell_fw, False, inputs, before, sequence_length, kwargs)
        backwards, first = self._run(self.cell_bw, True, inputs, after, sequence_length, kwargs)
        return Nests.map_leaves(lambda *pair: concat(pair, -1), forwards, backwards), (last, first)


class _Stack(LayerList):
    """Layers of built-in cells. States are [layers * directions, batch, size]; outputs past a length are zero."""

    def __init__(
        self,
        make_cell: Callable[[int], BuiltinCell],
        input_size: int,
        hidden_size: int,
        num_layers: int,
        direction: str,
        time_major: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        positive(num_layers=num_layers)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.num_directions = (
            1 if choose(direction, ("forward", "bidirect", "bidirectional"), "direction") == "forward" else 2
        )
        self.time_major, self.dropout = time_major, dropout
        for depth in range(num_layers):
            cells = [make_cell(input_size) for _ in range(self.num_directions)]
            self.append(RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major))
            input_size = cells[0].weight_hh.shape[1] * self.num_directions
            for cell, suffix in zip(cells, ("", "_reverse")):  # checkpoints hold each weight under both names
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
                    if getattr(cell, name).trainable:
                        self.add_parameter(f"{name}_l{depth}{suffix}", getattr(cell, name))

    def _states_by_cell(self, given: Any) -> list[Any]:
        count = self.num_layers * self.num_directions
        if given is None:
            return [None] * count
        parts = [given] if isinstance(given, Tensor) else list(given)
        for part in parts:
            if part.ndim != 3 or part.shape[0] != count:
                raise ValueError(f"initial states must have the shape [{count}, batch, size], but got {part.shape}")
        return [[part[index] for part in parts] for index in range(count)]

    def forward(self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None) -> Any:
        states, finals = self._states_by_cell(initial_states), []
        for depth, layer in enumerate(self):
            if depth:
                inputs = F.dropout(inputs, self.dropout, training=self.training)
            if self.num_directions == 1:
                inputs, final = layer(inputs, states[depth], sequence_length)
                finals.append(final)
            else:
                inputs, pair = layer(inputs, states[2 * depth : 2 * depth + 2], sequence_length)
                finals.extend(pair)
        if sequence_length is not None:
            inputs = _recurrent.zero_padding(inputs, sequence_length, self.time_major)
        if isinstance(finals[0], Tensor):
            return inputs, stack(finals)
        return inputs, tuple([stack(parts) for parts in zip(*finals)])

    def flatten_parameters(self) -> None:
        """Does nothing: on the CPU the weights need not be adjacent."""

    def extra_repr(self) -> str:
        return describe(input_size=self.input_size, hidden_size=self.hidden_size, num_layers=self.num_layers)


@api
class SimpleRNN(_Stack):
    """Stacked Elman layers. Returns the outputs and `h`, of shape [layers * directions, batch, size].

    There are `num_layers`, with `dropout` between them. `direction` is "forward" or "bidirect". `activation` is "tanh"
    or "relu".
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        layout = input_size, hidden_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: SimpleRNNCell(size, hidden_size, activation, *attrs), *layout)


@api
class GRU(_Stack):
    """Stacked gated recurrent units. Returns the outputs and `h`, of shape [layers * directions, batch, size].

    There are `num_layers`, with `dropout` between them. `direction` is "forward" or "bidirect".
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        layout = input_size, hidden_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: GRUCell(size, hidden_size, *attrs), *layout)


@api
class LSTM(_Stack):
    """Stacked long short-term memories. Returns the outputs and `(h, c)`, each [layers * directions, batch, size].

    There are `num_layers`, with `dropout` between them. `direction` is "forward" or "bidirect". A `proj_size` projects
    `h` to that size.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        layout = input_size, hidden_size, num_layers, direction, time_major, dropout
        super().__init__(lambda size: LSTMCell(size, hidden_size, *attrs, proj_size), *layout)
