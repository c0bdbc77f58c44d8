"""Recurrent cells: one time step each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike, choose, positive
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import full
from jitgraph.nn._initializers import Constant, Uniform
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._layers.nests import Nests
from jitgraph.nn._parameters import Attr, ParamAttr
from jitgraph.nn.functional import _recurrent

api = Section("Recurrent", "jitgraph.nn")


@api
class RNNCellBase(Layer):
    """The base of cells. `forward(inputs, states)` gives `(outputs, new states)`; `state_shape` omits the batch.

    `name_scope` starts the automatic names of its parameters.
    """

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: DTypeLike | None = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States full of `init_value`, nested like `shape`, for the batch size of `batch_ref`."""
        batch_ref = Nests.first_leaf(batch_ref)
        shape = self.state_shape if shape is None else shape
        if isinstance(shape, dict) or isinstance(shape[0], list | tuple | dict):
            return Nests.map_parts(
                lambda part: self.get_initial_states(batch_ref, part, dtype, init_value, batch_dim_idx), shape
            )
        sizes = [batch_ref.shape[batch_dim_idx], *(shape[1:] if shape[0] == -1 else shape)]
        return full(sizes, init_value, dtype or getattr(self, "state_dtype", None))


class BuiltinCell(RNNCellBase):
    """A cell whose recurrence `functional._recurrent` knows as `kind`. A weight's rows hold the gates in turn."""

    def __init__(
        self, kind: str, gates: int, input_size: int, hidden_size: int, attrs: Sequence[Attr], proj_size: int = 0
    ) -> None:
        super().__init__()
        positive(hidden_size=hidden_size)
        self._kind, self.input_size, self.hidden_size = kind, input_size, hidden_size
        rows = gates * hidden_size
        self.weight_ih = self._parameter([rows, input_size], attrs[0])
        self.weight_hh = self._parameter([rows, proj_size or hidden_size], attrs[1])
        self.bias_ih = self._parameter([rows], attrs[2])
        self.bias_hh = self._parameter([rows], attrs[3])

    def _parameter(self, shape: list[int], attr: Attr) -> Any:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:  # as in Paddle, it stays in the state dict
            attr = ParamAttr(initializer=Constant(0.0 if is_bias else 1.0), trainable=False)
        return self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=Uniform(-bound, bound))

    @property
    def state_shape(self) -> Any:
        """The shape of the state of one sample."""
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        """The dtype of the states."""
        return self.weight_hh.dtype

    def _weights(self) -> tuple[Tensor, ...]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        return _recurrent.step(self._kind, self._weights(), inputs, states)

    def extra_repr(self) -> str:
        return describe(input_size=self.input_size, hidden_size=self.hidden_size)


@api
class SimpleRNNCell(BuiltinCell):
    """An Elman cell, with the activation "tanh" or "relu". Returns `(h, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(choose(activation, ("tanh", "relu"), "activation"), 1, input_size, hidden_size, attrs)


@api
class GRUCell(BuiltinCell):
    """A gated recurrent unit, with the gates reset, update and candidate. Returns `(h, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            "gru", 3, input_size, hidden_size, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        )


@api
class LSTMCell(BuiltinCell):
    """A long short-term memory, with the gates input, forget, candidate and output. Returns `(h, (h, c))`.

    With `proj_size`, `h` is projected down to that size by `weight_ho`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if proj_size and not 0 < proj_size < hidden_size:
            raise ValueError(f"proj_size must be at least 0 and less than hidden_size, but got {proj_size}")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("lstm", 4, input_size, hidden_size, attrs, proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], None)

    @property
    def state_shape(self) -> Any:
        """The shapes of `h` and `c` for one sample."""
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)

    def _weights(self) -> tuple[Tensor, ...]:
        return (*super()._weights(), self.weight_ho) if self.proj_size else super()._weights()
