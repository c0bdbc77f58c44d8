"""Models of the `operator` module, and of the builtins that are operators."""

from __future__ import annotations

import functools
import operator
from typing import Any

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.jit._python import (
    arithmetic,
    conditions,
    items,
    prelude,
    scalars,
    sequences,
)
from jitgraph.jit._python.classes import special
from jitgraph.jit._python.foreign import foreign_call
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import ATOMS, models
from jitgraph.jit._trace.sources import fixed
from jitgraph.jit._trace.state import current

_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift or xor and".split()
for _name in [*_BINARY, *(f"i{name}" for name in _BINARY), *"eq ne lt le gt ge".split()]:
    models(getattr(operator, f"__{_name}__"), takes_staged=True)(functools.partial(arithmetic.binary, _name))
for _original, _name in {
    operator.is_: "is",
    operator.is_not: "is not",
    operator.concat: "add",
    operator.iconcat: "iadd",
}.items():
    models(_original, takes_staged=True)(functools.partial(arithmetic.binary, _name))
for _original, _name in {
    operator.neg: "neg",
    operator.pos: "pos",
    operator.invert: "invert",
    operator.inv: "invert",
    operator.abs: "abs",
    abs: "abs",
    operator.not_: "not",
}.items():
    models(_original, takes_staged=True)(functools.partial(arithmetic.unary, _name))
models(operator.truth, takes_staged=True)(conditions.truth)
models(operator.contains, takes_staged=True)(lambda container, item: arithmetic.binary("in", item, container))
models(operator.getitem, takes_staged=True)(items.get_item)
models(operator.setitem, takes_staged=True)(items.set_item)
models(operator.delitem, takes_staged=True)(lambda owner, key: items.set_item(owner, key, UNBOUND))
models(operator.countOf)(prelude.count)
models(operator.indexOf)(lambda a, b: callee(prelude.index)(a, b, prelude.text_of(operator.indexOf, (), None)))
models(operator.call, takes_staged=True)(lambda function, /, *args, **kwargs: callee(function)(*args, **kwargs))
models(operator.itemgetter, takes_staged=True)(lambda *keys: functools.partial(prelude.pick, operator.getitem, keys))
models(operator.attrgetter)(lambda *names: functools.partial(prelude.pick, prelude.dotted, names))
models(operator.methodcaller, takes_staged=True)(
    lambda name, /, *args, **kwargs: functools.partial(prelude.call_method, name, args, kwargs)
)


@models(operator.index)
def _index(value: Any) -> Any:
    if override := special(value, "__index__"):
        return callee(operator.index)(override())
    if isinstance(value, Scalar) and value.kind is float:
        return operator.index(scalars.type_of(value)())  # raises
    if isinstance(value, Tensor):
        sequences.as_index(value)  # raises for floats
    return scalars.convert(int, value) if isinstance(value, Tensor | Scalar) else range(value).stop


def getter_from_outside(getter: Any) -> Any:
    """An `itemgetter`, `attrgetter` or `methodcaller` as the traced code would have made it."""
    make, args = getter.__reduce__()
    return callee(make)(*(x if type(x) in ATOMS else current().outside.admit(x, fixed(x)) for x in args))


@models(pow)
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    return arithmetic.binary("pow", base, exp) if mod is None else foreign_call(pow, base, exp, mod)


@models(divmod)
def _divmod(a: Any, b: Any) -> Any:
    if override := special(a, "__divmod__"):
        return override(b)
    if type(a) in ATOMS and type(b) in ATOMS:
        return divmod(a, b)
    return arithmetic.binary("floordiv", a, b), arithmetic.binary("mod", a, b)
