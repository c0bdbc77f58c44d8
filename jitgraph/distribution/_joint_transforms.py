"""Transforms that map several elements together, or that are not one to one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from jitgraph._api import Section
from jitgraph._core.tensor import Tensor
from jitgraph._tensor.creation import arange
from jitgraph._tensor.joining import concat, stack
from jitgraph.distribution._transforms import Transform, require_transforms
from jitgraph.nn.functional import log_sigmoid, softmax

api = Section("Transforms", "jitgraph.distribution")


@api
class AbsTransform(Transform):
    """`abs(x)`. Its inverse gives both solutions, and it has no density."""

    def _forward(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Any:
        return -y, y

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """Zero, for each of the two solutions."""
        return y.new_zeros([]), y.new_zeros([])


@api
class SoftmaxTransform(Transform):
    """`softmax(x)` along the last axis. Its inverse is one of many, and it has no density."""

    _event_ranks = (1, 1)

    def _forward(self, x: Tensor) -> Tensor:
        return softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


@api
class StickBreakingTransform(Transform):
    """From n numbers to n + 1 shares of 1: each number says how much of what is left its share takes."""

    _event_ranks = (1, 1)

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        """With these, zeros give equal shares."""
        return arange(x.shape[-1], 0, -1, x.dtype).log()

    def _log_shares(self, x: Tensor) -> Tensor:
        logits, whole = x - self._offsets(x), x.new_zeros([*x.shape[:-1], 1])
        return concat([log_sigmoid(logits), whole], -1) + concat([whole, log_sigmoid(-logits).cumsum(-1)], -1)

    def _forward(self, x: Tensor) -> Tensor:
        return self._log_shares(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        taken, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return taken.log() - left.log() + self._offsets(taken)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._log_shares(x).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*shape[:-1], shape[-1] + 1)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*shape[:-1], shape[-1] - 1)


@api
class ReshapeTransform(Transform):
    """Gives the last axes, which have `in_event_shape`, the `out_event_shape`."""

    def __init__(self, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> None:
        self.in_event_shape, self.out_event_shape = tuple(in_event_shape), tuple(out_event_shape)
        if math.prod(self.in_event_shape) != math.prod(self.out_event_shape):
            raise ValueError(f"the shapes {in_event_shape} and {out_event_shape} must have equally many elements")
        self._event_ranks = len(self.in_event_shape), len(self.out_event_shape)

    @staticmethod
    def _batch(shape: Sequence[int], event: tuple[int, ...]) -> Sequence[int]:
        split = len(shape) - len(event)
        if split < 0 or tuple(shape[split:]) != event:
            raise ValueError(f"the shape {list(shape)} must end in {list(event)}")
        return shape[:split]

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*self._batch(shape, self.in_event_shape), *self.out_event_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return (*self._batch(shape, self.out_event_shape), *self.in_event_shape)

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_event_shape))


@api
class IndependentTransform(Transform):
    """`base`, with `reinterpreted_batch_rank` more of the last axes taken as parts of one event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        require_transforms([base])
        if reinterpreted_batch_rank <= 0:
            raise ValueError(f"reinterpreted_batch_rank must be positive, but is {reinterpreted_batch_rank}")
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        before, after = base._event_ranks
        self._event_ranks = before + reinterpreted_batch_rank, after + reinterpreted_batch_rank

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._base.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._base.inverse_shape(shape)

    def _forward(self, x: Tensor) -> Tensor:
        return self._base.forward(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._base.inverse(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._base._log_det_of_events(x, self._event_ranks[0])


@api
class StackTransform(Transform):
    """One of the elementwise `transforms` for each position along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        require_transforms(transforms)
        if not transforms or any([transform._event_ranks != (0, 0) for transform in transforms]):
            raise ValueError("StackTransform needs at least one transform, and elementwise ones only")
        self.transforms, self.axis = transforms, axis

    def _each(self, x: Tensor, apply: Callable[[Transform, Tensor], Tensor]) -> Tensor:
        parts = x.unbind(self.axis)
        if len(parts) != len(self.transforms):
            raise ValueError(f"axis {self.axis} has size {len(parts)}, but there are {len(self.transforms)} transforms")
        return stack([apply(transform, part) for transform, part in zip(self.transforms, parts)], self.axis)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each(x, lambda transform, part: transform.forward(part))

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each(y, lambda transform, part: transform.inverse(part))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._each(x, lambda transform, part: transform._log_det_of_events(part, 0))
