"""Truth, and the branches that follow it: in Python if it is known, else as a region."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import dims, ops
from jitgraph.ir.graph import Value
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.arm import Variables
from jitgraph.jit._control.branch import branch, split
from jitgraph.jit._errors import refuse
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._python.classes import defines, special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import is_hosted
from jitgraph.jit._trace.registry import ATOMS
from jitgraph.jit._trace.sources import Known
from jitgraph.jit._trace.stand_ins import Either, Host, Indexed
from jitgraph.jit._trace.state import current

Truth = bool | Scalar


def truth(value: Any) -> Truth:
    """`bool(value)`, staged if only a run of the program can tell."""
    kind = type(value)
    if kind in ATOMS:
        return bool(value)
    if isinstance(value, Tensor):
        return Scalar(_as_flag(value_of(value)))
    if isinstance(value, Scalar):
        flag = value if value.kind is bool else value != 0
        flag = Scalar(flag.source) if isinstance(flag, Scalar) else bool(flag)  # not NumPy's
        if isinstance(flag, bool):
            return flag
        return bool(current().numbers.concrete(flag)) if current().numbers.is_guardable(flag) else flag
    if kind is Either:
        return truth(split(value, truth))
    if is_hosted(value):
        return _hosted_truth(value)
    if override := special(value, "__bool__"):
        return truth(override())
    if isinstance(value, np.ndarray | np.generic):
        return truth(foreign_call(bool, value))
    if kind is Indexed:
        return bool(value.one_shot) or truth(value.length)
    if not defines(value, "__bool__") and defines(value, "__len__"):
        return truth(callee(len)(value))
    return bool(value)


def _hosted_truth(value: Any) -> Truth:
    is_always_true = (
        type(value) is Host
        and isinstance(value.place, Known)
        and not any(hasattr(value.kind, name) for name in ("__bool__", "__len__"))
    )
    result: Truth = is_always_true or call_back(bool, [value], gives=bool)
    return result


def _as_flag(value: Value) -> Value:
    size = dims.product(value.shape)
    ops.check_equal(
        size, 1, "the truth value of a tensor with {0} elements is ambiguous; use any() or all()", ValueError
    )
    value = ops.reshape(value, ())
    return value if value.dtype == BOOL else ops.not_equal(value, ops.scalar(0, value.dtype))


def folded(test: Truth) -> Truth:
    """A Python bool if `test` is computed from constants alone."""
    known = None if isinstance(test, bool) else ops.known_array(test.value)
    return test if known is None else bool(known)


def negated(test: Truth) -> Truth:
    return not test if isinstance(test, bool) else Scalar(~test.value)


def decide(test: Truth) -> bool:
    """A condition that Python must have now."""
    test = folded(test)
    if not isinstance(test, bool) and current().numbers.known(test) is None:
        refuse(
            "a generator, or a comprehension that makes functions, has a condition that depends on a tensor",
            "Use an `if` statement in a plain function",
        )
    return bool(test)


def _nothing() -> None:
    return None


def if_(
    test: Truth,
    then: Callable[[], Any],
    otherwise: Callable[[], Any] | None = None,
    cells: Any = None,
    live: Sequence[str] = (),
) -> None:
    test = folded(test)
    if test is True:
        then()
    elif test is not False:

        def first() -> None:
            then()

        branch(test.value, first, otherwise or _nothing, Variables.of(cells, live))
    elif otherwise:
        otherwise()


def choose(test: Truth, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    test = folded(test)
    if isinstance(test, bool):
        return then() if test else otherwise()
    return branch(test.value, then, otherwise)


def and_(left: Any, right: Callable[[], Any]) -> Any:
    if type(left) is Either:
        return split(left, lambda option: and_(option, right))
    return choose(truth(left), right, lambda: left)


def or_(left: Any, right: Callable[[], Any]) -> Any:
    if type(left) is Either:
        return split(left, lambda option: or_(option, right))
    return choose(truth(left), lambda: left, right)
