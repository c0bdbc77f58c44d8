"""Paddle's control flow as functions. Each hands over to a method, as those are what a trace rewrites."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from jitgraph._core.state import call
from jitgraph._core.tensor import Tensor

Branch: TypeAlias = Callable[[], Any]


class _Statements:
    @staticmethod
    def choose(pairs: Sequence[tuple[Any, Branch | None]], otherwise: Branch | None) -> Any:
        for holds, branch in pairs:
            if holds:
                return None if branch is None else branch()
        return None if otherwise is None else otherwise()

    @staticmethod
    def repeat(holds: Callable[..., Any], body: Callable[..., Any], variables: Sequence[Any]) -> list[Any]:
        state = tuple(variables)
        while holds(*state):
            result = body(*state)
            following = tuple(result) if isinstance(result, list | tuple) else (result,)
            if len(following) != len(state):
                raise ValueError(f"the body of while_loop must return {len(state)} values, but gave {len(following)}")
            state = following
        return list(state)


def _require_functions(what: str, *functions: object) -> None:
    for function in functions:
        if function is not None and not callable(function):
            raise TypeError(f"{what} takes functions, but got {type(function).__name__}")


def cond(
    pred: Tensor | bool,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """`true_fn() if pred else false_fn()`; a missing function gives None. `name` and `return_names` are only labels."""
    _require_functions("cond", true_fn, false_fn)
    return call(_Statements.choose, ((pred, true_fn),), false_fn)


def case(pred_fn_pairs: Sequence[tuple[Tensor, Branch]], default: Branch | None = None, name: str | None = None) -> Any:
    """Call the function of the first of `pred_fn_pairs` whose condition holds; else `default`, or the last one.

    `name` is only a label.
    """
    pairs = tuple(pred_fn_pairs)
    if not pairs or any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in pairs):
        raise TypeError("case takes a list of at least one pair of a condition and a function")
    _require_functions("case", default, *[function for _, function in pairs])
    return call(_Statements.choose, *((pairs[:-1], pairs[-1][1]) if default is None else (pairs, default)))


def switch_case(
    branch_index: Tensor,
    branch_fns: Mapping[int, Branch] | Sequence[Branch | tuple[int, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Call the one of `branch_fns` at `branch_index`; else `default`, or the one with the largest index.

    `branch_fns` is a list of functions, a list of (index, function) pairs, or a dict. `name` is only a label.
    """
    if isinstance(branch_fns, Mapping):
        numbered = list(branch_fns.items())
    else:
        numbered = [(place, item) if callable(item) else item for place, item in enumerate(branch_fns)]
    if len(dict(numbered)) < len(numbered):
        raise ValueError("switch_case needs a different index for each function")
    return case([(branch_index == index, function) for index, function in sorted(numbered)], default)


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """`while cond(*loop_vars): loop_vars = body(*loop_vars)`, which gives the last `loop_vars` as a list.

    `is_test` and `name` change nothing.
    """
    _require_functions("while_loop", cond, body)
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise ValueError("while_loop takes a list or tuple of at least one variable")
    return call(_Statements.repeat, cond, body, loop_vars)
