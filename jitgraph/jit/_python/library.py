"""Calls of our own functions, which are not rewritten: they reach outside state only through the trace."""

from __future__ import annotations

import contextlib
import functools
import operator
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitgraph._core.arithmetic import to_value
from jitgraph._core.gradients import stored_gradient
from jitgraph._core.scalar import Scalar, number_dtype
from jitgraph._core.tensor import Tensor, value_of
from jitgraph._tensor.binary import add_n
from jitgraph._tensor.creation import to_tensor
from jitgraph._tensor.joining import concat, stack
from jitgraph._tensor.members import tolist
from jitgraph.autograd._py_layer import tensors_in
from jitgraph.autograd._recompute import recompute
from jitgraph.ir import ops
from jitgraph.ir.graph import Value
from jitgraph.ir.op import Maybe
from jitgraph.ir.types import INT64
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import Refusal, refuse
from jitgraph.jit._host import borrowing
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._host.observing import settle
from jitgraph.jit._python import prelude, scalars, sequences
from jitgraph.jit._python.functions import python_function
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import constant, new, operand, use
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.context import suspended
from jitgraph.jit._trace.effects import Effect, with_effect
from jitgraph.jit._trace.guards import Truth
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, has_python_state, is_stateful, models, words
from jitgraph.jit._trace.sources import computed
from jitgraph.jit._trace.stand_ins import Either, Host, Unusable
from jitgraph.jit._trace.state import current
from jitgraph.optimizer._saved_state import any_used, is_used, unflatten
from jitgraph.optimizer._updates import stepped_pairs

_MAX_STAGED_ITEMS = 64
_NEED_A_TENSOR = words("add_n is_complex is_floating_point is_integer normal to_dlpack")
_TAKE_NO_ARRAY = words("FunctionHessian FunctionJacobian _set_grad backward grad hessian jacobian jvp vhp vjp")
_MAPPED = "vmap.<locals>.mapped"
_CALLERS = ("PyLayer.apply", _MAPPED, "while_loop")  # they hand their arguments on to the user's code


def library_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    operands = (*args, *kwargs.values())
    if Either in map(type, operands):
        return splitting(functools.partial(library_call, function), args, kwargs)
    if _holds_array(_tensor_operands(function, args, kwargs)):
        refuse(f"`{function.__name__.removeprefix('_set_')}` is given NumPy's data, and takes only a tensor")
    spare = _stays_in_python if getattr(function, "__qualname__", None) in _CALLERS else None
    if Host in map(type, operands):
        settled = [settle(x) if type(x) is Host and not (spare and spare(x)) else x for x in operands]
        if any(map(operator.is_not, settled, operands)):
            return _call_with(function, settled, kwargs)
    if type(function) is types.FunctionType and is_stateful(function):
        if any(has_python_state(type(item)) for item in operands):  # it will look inside a layer
            return python_function(function)(*args, **kwargs)
    given = (lambda value: use(value, spare=spare)) if spare else use
    given = borrowing.uncopied(given) if borrowing.is_apply(function) else given
    try:
        with _reading_ahead(operands if spare and function.__qualname__ == _MAPPED else ()):
            result = function(*map(given, args), **{key: given(value) for key, value in kwargs.items()})
    except Refusal:
        # It may need a number, such as an axis or a flag, that a branch chose among constants.
        options = list(map(scalars.as_choice, operands))
        if Either not in map(type, options):
            raise
        return _call_with(function, options, kwargs)
    is_old = current().outside.source(result) or current().containers.was_born(result)
    return result if isinstance(result, Tensor) or is_old or any(result is x for x in operands) else new(result)


@contextlib.contextmanager
def _reading_ahead(operands: tuple[Any, ...]) -> Iterator[None]:
    """Under `vmap` no callback runs, so none can fetch an array there, and none can change it."""
    callbacks = current().callbacks
    before = callbacks.read_ahead
    found = {id(x): settle(x) for x in operands if type(x) is Host}
    callbacks.read_ahead = before | {key: item for key, item in found.items() if isinstance(item, Tensor)}
    try:
        yield
    finally:
        callbacks.read_ahead = before


def _tensor_operands(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Those for which eager code takes no array. A trace would put a tensor in its place."""
    name = getattr(function, "__name__", "")
    if name in _NEED_A_TENSOR or name.endswith("_"):
        return args[:1]
    if name in _TAKE_NO_ARRAY:
        return (*args, *kwargs.values())
    return (*args[1:], kwargs.get("output")) if name == "assign" else (kwargs.get("out"),)


def _holds_array(value: object) -> bool:
    if type(value) is Host:
        return settle(value, exactly=True, convert=_holds_array) is not False
    return any(map(_holds_array, value)) if isinstance(value, list | tuple) else isinstance(value, np.ndarray)


def _stays_in_python(value: object) -> bool:
    """The user's code must find an array as an array, and the very container that it may change."""
    if type(value) is not Host:
        return isinstance(value, np.ndarray)
    stays = id(value) in current().callbacks.read_ahead or settle(value, exactly=True, convert=_is_container)
    if type(stays) is not bool:
        refuse(
            "a call to Python gives a list of tensors, or results of unlike kinds, which are handed on to a function"
        )
    return stays


def _is_container(value: object) -> bool | None:
    """None for a list of tensors, which would have to be both copied and left alone."""
    return isinstance(value, MUTABLE_CONTAINERS) and (None if tensors_in(value) else True)


models(recompute, takes_staged=True)(recompute)  # it does not look at the arguments


def _call_with(function: Any, operands: list[Any], kwargs: dict[str, Any]) -> Any:
    count = len(operands) - len(kwargs)
    return library_call(function, *operands[:count], **dict(zip(kwargs, operands[count:])))


def _joining(function: Any, *args: Any, **kwargs: Any) -> Any:
    items: Any = args[0] if args else next(filter(sequences.is_dynamic, kwargs.values()), None)
    if not sequences.is_dynamic(items):
        return library_call(function, *args, **kwargs)
    if function is add_n:
        return callee(prelude.sum_)(items)
    return sequences.joined(function, items, *args[1:], **{key: x for key, x in kwargs.items() if x is not items})


for _function in (stack, concat, add_n):
    models(_function, takes_staged=True)(functools.partial(_joining, _function))


@models(to_tensor, takes_staged=True)
def _to_tensor(data: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if type(data) is Either:
        return splitting(_to_tensor, (data, dtype, *args), kwargs)
    if type(data) is Host:
        dtype = constant(dtype)
        data = settle(data, convert=lambda value: to_value(value, dtype).array)
    elif sequences.is_dynamic(data):
        data = sequences.as_tensor(data, exact=dtype is not None)
    elif isinstance(data, list | tuple) and Host in map(type, sequences.items_of(data)):
        return _to_tensor(call_back(list, [data]), dtype, *args, **kwargs)
    elif isinstance(data, np.ndarray):
        data = operand(data)
    return library_call(to_tensor, data, dtype, *args, **kwargs)


def _number(element: Value) -> Any:
    if (known := ops.known_array(element)) is not None:
        return known.item()
    kind = {"b": bool, "f": float}.get(element.dtype.kind, int)
    return Scalar(ops.cast(ops.reshape(ops.stop_gradient(element), ()), number_dtype(kind)))


@with_effect(Effect.PURE)
def _through_numpy(tensor: Tensor, name: str, *args: object) -> object:
    return getattr(tensor, name)(*args)


@models(Tensor.item)
def _item(tensor: Tensor, *position: Any) -> Any:
    value = value_of(tensor)
    if position or value.dtype.kind == "c" or (value.type.is_static and value.type.size != 1):
        return call_back(_through_numpy, [tensor, "item", *position])
    ops.check_equal(value.type.size, 1, "can only convert an array of size 1 to a Python scalar", ValueError)
    return _number(value)


@models(Tensor.tolist, tolist)
def _to_list(x: Tensor) -> Any:
    value = value_of(x)
    if (known := ops.known_array(value)) is not None:
        return objects.born(known.tolist())
    size = value.type.size
    if value.dtype.kind == "c" or not isinstance(size, int) or size > _MAX_STAGED_ITEMS or not value.type.is_static:
        return call_back(_through_numpy, [x, "tolist"], gives=list if value.rank else object)
    return _nested(ops.stop_gradient(value))


def _nested(value: Value) -> Any:
    length = value.shape[0] if value.shape else None
    return (
        objects.born([_nested(ops.row(value, i)) for i in range(length)]) if isinstance(length, int) else _number(value)
    )


@models(Tensor.numpy)
def _to_numpy(tensor: Tensor, *options: Any) -> Any:
    known = ops.known_array(value_of(tensor))
    return objects.born(known.copy()) if known is not None else call_back(_to_array, [tensor], gives=np.ndarray)


@with_effect(Effect.PURE)
def _to_array(tensor: Tensor) -> object:
    return tensor._value.data  # a callback's tensors are copies already


@models(stepped_pairs)
def _stepped_pairs(parameters: Any) -> Any:
    pairs = library_call(stepped_pairs, parameters)
    flags = [grad.present for parameter, _ in pairs if isinstance(grad := stored_gradient(parameter), Maybe)]
    if not flags:
        return pairs
    fewer = Unusable(
        "the pairs that `minimize` returns are used, and a tensor decides which parameters have a gradient"
    )
    return Either(ops.cast(ops.reduce_all(ops.stack(flags)), INT64), (fewer, pairs), "what `minimize` returns")


@models(unflatten, takes_staged=True)
def _unflatten(*args: Any) -> Any:
    try:
        return library_call(unflatten, *args)
    except Refusal:
        refuse(
            "an optimizer's `set_state_dict` cannot load a checkpoint while the program runs", "Load it before the call"
        )


@models(any_used)
def _any_used(*buffers: Tensor) -> bool:
    """Whether an optimizer has stepped, which a program's inputs do not show."""
    flags = []
    for flag in map(_is_used, buffers):
        if flag is True:
            return True
        flags += [flag] if isinstance(flag, Value) else []
    problem = "an optimizer's state is read, and a tensor has skipped its first step"
    return bool(flags) and current().expect(ops.reduce_any(ops.stack(flags)), problem)


def _is_used(buffer: Tensor) -> bool | Value:
    trace = current()
    writes = trace.tensors.load(buffer, "_version")
    if not isinstance(writes, Scalar) and writes:
        return True
    if source := trace.outside.source(buffer):
        with suspended():
            holds = is_used(buffer)
        trace.guards.require(Truth(computed(is_used, source, label=source.label), "stepped" if holds else "new", holds))
        if holds or not isinstance(writes, Scalar):
            return holds
    return writes.value > 0 if isinstance(writes, Scalar) else is_used(buffer)
