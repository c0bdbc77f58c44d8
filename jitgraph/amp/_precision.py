"""What a training script with mixed precision calls. Each checks its arguments, and leaves the precision alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from jitgraph._arguments import choose
from jitgraph._core.tensor import Tensor
from jitgraph.optimizer import Optimizer


def _require_mode(level: str, dtype: str) -> None:
    choose(str(level).upper(), ("O0", "OD", "O1", "O2"), "level")
    choose(str(dtype).lower(), ("float16", "bfloat16"), "dtype")


class auto_cast(contextlib.ContextDecorator):
    """A block or function in which an accelerator would compute in `dtype`, as far as `level` says, if `enable` is set.

    `custom_white_list` and `custom_black_list` name the ops that would and would not, and `use_promote` widens mixed
    operands. Here every op keeps its own dtype.
    """

    def __init__(
        self,
        enable: bool = True,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        level: str = "O1",
        dtype: str = "float16",
        use_promote: bool = True,
    ) -> None:
        _require_mode(level, dtype)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *error: object) -> None:
        return None


def fp16_guard() -> auto_cast:
    """A block in which an accelerator would compute in float16. Here every op keeps its own dtype."""
    return auto_cast()


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: str = "float16",
    master_weight: bool | None = None,
    save_dtype: str | None = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """`models`, and `optimizers` if they are given, unchanged.

    At `level` "O2" an accelerator would cast all but the `excluded_layers` to `dtype`, keep float32 copies as
    `master_weight` and `master_grad` say, and save in `save_dtype`.
    """
    _require_mode(level, dtype)
    return models if optimizers is None else (models, optimizers)


class GradScaler:
    """Scales a loss so that float16 gradients do not underflow. No gradient is narrowed here, so the scale is 1.

    If `enable` is set, an accelerator starts at `init_loss_scaling`. With `use_dynamic_loss_scaling` it multiplies that
    by `incr_ratio` after `incr_every_n_steps` finite steps, and by `decr_ratio` after `decr_every_n_nan_or_inf` others.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 65536.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        if not (init_loss_scaling > 0 and incr_ratio > 1 > decr_ratio > 0):
            raise ValueError("GradScaler needs init_loss_scaling > 0 and incr_ratio > 1 > decr_ratio > 0")

    def is_enable(self) -> bool:
        """False: losses are not scaled."""
        return False

    is_use_dynamic_loss_scaling = is_enable

    def get_init_loss_scaling(self) -> float:
        """The scale: 1."""
        return 1.0

    def scale(self, var: Tensor) -> Tensor:
        """The loss `var`, times 1."""
        return var

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients of `optimizer` by 1."""

    def step(self, optimizer: Optimizer) -> None:
        """Call `optimizer.step()`."""
        optimizer.step()

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Call `optimizer.minimize` with the other arguments."""
        return optimizer.minimize(*args, **kwargs)

    def update(self) -> None:
        """Choose the scale of the next step, which stays 1."""

    def state_dict(self) -> dict[str, Any]:
        """An empty dict: a constant scale has no state."""
        return {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from `state_dict`. An accelerator's scale is of no use here, and is passed over."""

    set_state_dict = load_state_dict
