"""Strings with tensors in them, and `print`, which runs when the program does."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir.builder import eagerly
from jitgraph.ir.graph import Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.types import Array, TensorType
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import refuse
from jitgraph.jit._python import attributes, sequences
from jitgraph.jit._python.using import foreign, use
from jitgraph.jit._trace.stand_ins import Either, Text
from jitgraph.jit._trace.state import active, current
from jitgraph.jit._trace.tensors import from_array

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda value: value, "r": repr, "s": str, "a": ascii}


@dataclass(frozen=True, eq=False)
class Print(MultiOp):
    """Calls `show` with the arrays of its operands."""

    show: Callable[[Sequence[Array]], None]
    name = "print"
    differentiable = False
    has_effect = True
    is_host = True

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return ()

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        with active(None), eagerly():
            self.show(arrays)
        return ()


def _deferred(value: Any, operands: list[Any]) -> Callable[[Sequence[Any]], Any]:
    """A function that makes `value` again from the run-time values of the staged things that go into `operands`."""
    kind = type(value)
    if isinstance(value, Tensor | Scalar):
        operands.append(value if isinstance(value, Scalar) else wrap(value_of(value)))
        return operator.itemgetter(len(operands) - 1)
    if kind is Text:
        parts = [_deferred(part, operands) for part in value.operands]
        return lambda values: value.render(*(part(values) for part in parts))
    if kind in (list, tuple):
        parts = [_deferred(part, operands) for part in sequences.without_runs(sequences.items_of(value))]
        return lambda values: kind(part(values) for part in parts)
    if kind is dict:
        entries = {key: _deferred(part, operands) for key, part in use(value).items()}
        return lambda values: {key: part(values) for key, part in entries.items()}
    if override := attributes.special(value, "__str__") or attributes.special(value, "__repr__"):
        return _deferred(override(), operands)
    fixed = value if isinstance(value, BaseException) else foreign(value, "formatting")
    return lambda values: fixed


def combine(function: Callable[..., str], *arguments: Any) -> Any:
    """`function(*arguments)`, which gives a string: now, or when it is printed if tensors go into it."""
    if Either in map(type, arguments):
        return splitting(functools.partial(combine, function), arguments, {})
    operands: list[Any] = []
    parts = _deferred(arguments, operands)
    if not operands:
        return function(*parts(()))
    return Text(lambda *values: function(*parts(values)), tuple(operands))


def settled(text: Text) -> str:
    """The string itself, if what goes into it can be guarded."""
    numbers = current().numbers
    if not all(isinstance(operand, Scalar) and numbers.host(operand) for operand in text.operands):
        text.explain()
    return text.render(*map(numbers.concrete, text.operands))


def format_value(value: Any, conversion: str, spec: Any) -> Any:
    if not conversion and (override := attributes.special(value, "__format__")):
        return override(spec)
    if conversion == "r" and (override := attributes.special(value, "__repr__")):
        value, conversion = override(), ""
    return combine(lambda value, spec: format(_CONVERSIONS[conversion](value), spec), value, spec)


def join_text(*parts: Any) -> Any:
    return combine(lambda *parts: "".join(parts), *parts)


def print_(*values: Any, file: Any = None, **options: Any) -> None:
    if file is not None and file is not sys.stdout and file is not sys.stderr:
        refuse("`print` writes to a file")
    stream = "stderr" if file is sys.stderr else "stdout"
    staged: list[Any] = []
    parts, settings = _deferred(values, staged), foreign(options, "print")
    operands: list[Value] = [item.value if isinstance(item, Scalar) else value_of(item) for item in staged]
    makers = [None if isinstance(item, Scalar) else value.requires_grad for item, value in zip(staged, operands)]

    def show(arrays: Sequence[Array]) -> None:
        items = [a.item() if grad is None else from_array(a.copy(), grad) for a, grad in zip(arrays, makers)]
        print(*parts(items), file=getattr(sys, stream), **settings)

    Print(show).apply(*operands)
