"""DataParallel: one copy of a model on each rank, kept equal by averaging gradients."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from jitgraph._core.gradients import slot_of, stored_gradient
from jitgraph._core.state import load, store
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._ranks.collectives import AllReduce, broadcast
from jitgraph._ranks.world import ParallelEnv, get_world_size, require_world
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.maybe import dense, guarded, presence
from jitgraph.ir.types import DType
from jitgraph.nn import Layer

_MEGABYTE = 1 << 20


class _Reducer:
    """Averages the parameters' gradients over the ranks. `backward` calls it once it has accumulated them."""

    def __init__(self, parameters: Sequence[Tensor], first_limit: float, limit: float) -> None:
        self.__setstate__({"parameters": tuple(parameters), "limits": (first_limit, limit), "is_enabled": True})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of the model has gradients of its own to attach to."""
        vars(self).update(state)
        for parameter in state["parameters"]:
            slot_of(parameter).reducer = self

    def __call__(self) -> None:
        if load(self, "is_enabled"):
            _average_in_buckets(load(self, "parameters"), *load(self, "limits"))


def _average_in_buckets(parameters: Sequence[Tensor], first_limit: float, limit: float) -> None:
    if get_world_size() > 1:
        trainable = [parameter for parameter in parameters if value_of(parameter).requires_grad]
        for bucket in _buckets(trainable, first_limit, limit):
            _average(bucket)


def _buckets(parameters: Sequence[Tensor], first_limit: float, limit: float) -> Iterator[list[Tensor]]:
    """Runs of one dtype, each closed once it holds its limit in bytes."""
    filling: dict[DType, tuple[list[Tensor], float]] = {}
    for parameter in parameters:
        value = value_of(parameter)
        bucket, room = filling.get(value.dtype, ([], first_limit))
        size = value.type.size
        assert isinstance(size, int)
        bucket, room = [*bucket, parameter], room - size * value.dtype.itemsize
        filling[value.dtype] = (bucket, room) if room > 0 else ([], limit)
        if room <= 0:
            yield bucket
    yield from (bucket for bucket, _ in filling.values() if bucket)


def _average(bucket: Sequence[Tensor]) -> None:
    """One message: the gradients, then a flag for each. A gradient stays None only if it is None on every rank."""
    values, grads = [value_of(p) for p in bucket], [stored_gradient(p) for p in bucket]
    parts = [ops.zeros_like(value) if grad is None else dense(grad) for value, grad in zip(values, grads)]
    flags = ops.cast(ops.stack([presence(grad) for grad in grads]), values[0].dtype)
    (total,) = AllReduce("SUM").apply(ops.concat([*(ops.reshape(x, (x.type.size,)) for x in parts), flags], 0))
    mean = total / get_world_size()
    start: dims.Dim = 0
    for index, (parameter, value, own) in enumerate(zip(bucket, values, grads)):
        part = ops.reshape(ops.slice_axis(mean, 0, start, value.type.size), value.shape)
        start += value.type.size
        present = None if isinstance(own, Value) else ops.row(total, total.shape[0] - len(bucket) + index) > 0
        if (grad := guarded(part, present)) is not None:
            slot_of(parameter).write(grad)


def fused_allreduce_gradients(parameter_list: Sequence[Tensor], hcg: None) -> None:
    """Average the gradients of `parameter_list` over all ranks. `hcg`, a layout of hybrid parallelism, must be None."""
    if hcg is not None:
        raise ValueError("jitgraph has data parallelism only, so hcg must be None")
    _average_in_buckets(parameter_list, 128 * _MEGABYTE, 128 * _MEGABYTE)


def _switch(reducer: _Reducer | None, is_enabled: bool) -> bool:
    """Returns the setting before."""
    if reducer is None:
        return is_enabled
    before: bool = load(reducer, "is_enabled")
    store(reducer, "is_enabled", is_enabled)
    return before


class DataParallel(Layer):
    """Wraps `layers`, giving it rank 0's parameters and buffers. Each `backward` then averages its gradients.

    They travel in buckets of `comm_buffer_size` megabytes; `last_comm_buffer_size` is that of the first layers' bucket.
    A parameter that only some ranks used is always handled, so `find_unused_parameters` is never needed. `state_dict`
    has the keys of `layers`. With one rank this does nothing. `group` must hold all ranks, and `strategy` be None.
    """

    def __init__(
        self,
        layers: Layer,
        strategy: None = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: ParallelEnv | None = None,
    ) -> None:
        if not isinstance(layers, Layer):
            raise TypeError(f"DataParallel wraps a Layer, but got {type(layers).__name__}")
        if strategy is not None:
            raise ValueError("DataParallel takes no strategy: the launcher sets up the ranks")
        if not (comm_buffer_size > 0 and last_comm_buffer_size > 0):
            raise ValueError("comm_buffer_size and last_comm_buffer_size must be positive")
        require_world(group)
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers = layers
        self._reducer = None
        if get_world_size() > 1:
            for tensor in [*layers.parameters(), *layers.buffers()]:
                broadcast(tensor, 0)
            limits = last_comm_buffer_size * _MEGABYTE, comm_buffer_size * _MEGABYTE
            self._reducer = _Reducer(layers.parameters(), *limits)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Call the wrapped layer."""
        return self._layers(*inputs, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Inside, `backward` only accumulates. The first one after it averages what has accumulated."""
        before = _switch(self._reducer, False)
        try:
            yield
        finally:
            _switch(self._reducer, before)

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """That of the wrapped layer."""
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """That of the wrapped layer."""
        return self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict
