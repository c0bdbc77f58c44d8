"""`recompute`: trading a second forward run for the memory of a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jitgraph._core.state import call, store
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.autograd._trees import leaves
from jitgraph.ir.autodiff.forget import as_checkpoint, forget
from jitgraph.ir.builder import context
from jitgraph.ir.graph import next_order


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, whose intermediate values a gradient computes again rather than keeps.

    The Python runs once, so random draws and updates of state are not repeated. The keywords `preserve_rng_state` and
    `use_reentrant` are accepted, and change nothing.
    """
    kwargs = {key: item for key, item in kwargs.items() if key not in ("preserve_rng_state", "use_reentrant")}
    builder, since = context.builder, next_order()
    start = 0 if builder is None else len(builder.nodes)
    results = call(function, *args, **kwargs)
    tensors = [leaf for _, leaf in leaves(results) if isinstance(leaf, Tensor)]
    outputs = list(map(value_of, tensors))
    if builder is None:
        forget(outputs, since)
    if builder is None or builder.is_partial or not context.grad_enabled:
        return results
    for tensor, old, new in zip(tensors, outputs, as_checkpoint(builder.nodes[start:], outputs)):
        if new is not old:
            store(tensor, "_value", new)
    return results
