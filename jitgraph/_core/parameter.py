"""Parameter: a tensor that a layer owns and an optimizer updates."""

from __future__ import annotations

from typing import Any

from jitgraph._core.tensor import Tensor


class Parameter(Tensor):
    """A leaf tensor with the options that optimizers read."""

    block = None  # its place in a static graph, which libraries hand on: `initializer(param, param.block)`

    def __init__(
        self,
        data: object,
        name: str | None = None,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        need_clip: bool = True,
    ) -> None:
        super().__init__(data, stop_gradient=not trainable)
        self._name = name
        self.optimize_attr = {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.need_clip = need_clip

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable
