"""Staging a call that the tracer does not model, so that the program makes it on every run."""

from __future__ import annotations

import functools
import logging
import os
import types
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jitgraph._core import state
from jitgraph._core.scalar import Scalar, number_dtype
from jitgraph._core.tensor import Tensor
from jitgraph.ir import ops
from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.host import HostCall, ResultType
from jitgraph.ir.types import INT64, Array, TensorType
from jitgraph.jit._control.branch import splitting
from jitgraph.jit._errors import refuse, stack, traced_frames, user_line
from jitgraph.jit._host import lent, reach
from jitgraph.jit._host.arguments import Arguments
from jitgraph.jit._host.log import log_of
from jitgraph.jit._host.site import Site, trampoline
from jitgraph.jit._trace import effects, registry
from jitgraph.jit._trace.effects import Effect, with_effect
from jitgraph.jit._trace.registry import Kind, kind_of
from jitgraph.jit._trace.sources import Known, Source, attribute_of, computed, fixed
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import Either, Host, Origin, StandIn, Text
from jitgraph.jit._trace.state import current

_NUMBERS = (bool, int, float)
_LOOKUPS = frozenset("add count discard get index pop remove setdefault".split())


def ticket() -> Value:
    trace = current()
    if trace.callbacks.ticket is None:
        trace.callbacks.ticket = trace.builder.param(TensorType(INT64, ()), "log")
    return trace.callbacks.ticket


def emit(
    label: str,
    run: Callable[[Sequence[Array]], Sequence[Array]],
    operands: Sequence[Value],
    results: Sequence[ResultType],
) -> Sequence[Value]:
    """`run` is given the ticket, and then the arrays of `operands`."""
    if not current().speculation.assume(Guess.CONTAINED, user_line()):
        refuse(f"`{label}` reaches a tensor or object that the compiled code also works on")
    current().callbacks.count += 1
    detached = [ops.stop_gradient(value) if value.requires_grad else value for value in operands]
    return HostCall(label, tuple(results), run).apply(ticket(), *detached)


def site_of_call(detail: Hashable) -> Hashable:
    """The same in every trace for one call in the source, reached through one chain of calls."""
    in_prelude = (frame for frame in stack() if frame.f_globals.get("__name__") == registry.PRELUDE)
    return detail, *((x.f_code.co_filename, x.f_lineno, x.f_lasti) for x in (*traced_frames(), *in_prelude))


def call_back(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] = {}, *, gives: type | None = object
) -> Any:
    """`function(*args, **kwargs)`, made by the program. The result is certain to be of the class `gives`."""
    if Either in map(type, (*args, *kwargs.values())):
        return splitting(
            lambda *given, **named: call_back(function, given, named, gives=gives), tuple(args), dict(kwargs)
        )
    is_known = type(function) is not Host or isinstance(function.place, Known)
    callee = function.place.example if type(function) is Host and isinstance(function.place, Known) else function
    if not is_known:
        return _stage("a Python object", None, Effect.UNKNOWN, function, None, args, kwargs, gives)
    effect = effects.effect_of_call(callee, tuple(args), kwargs)
    if gives is object and isinstance(callee, type) and kind_of(callee) is Kind.FOREIGN:
        gives = callee
    return _stage(name_of(callee), callee, effect, function, None, args, kwargs, gives)


def call_method(owner: Host | Text | Scalar, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if Either in map(type, (*args, *kwargs.values())):
        return splitting(lambda *given, **named: call_method(owner, name, given, named), tuple(args), dict(kwargs))
    if args and name in _LOOKUPS:
        require_plain_key(args[0])
    if type(owner) is Host and isinstance(owner.place, Known):
        method = getattr(owner.place.example, name)
        if reach.is_users(getattr(method, "__func__", method)):
            current().callbacks.lent.append((method, user_line()))
        effect = effects.effect_of_call(method, tuple(args), kwargs)
        return _stage(f"{owner.place.source.label}.{name}", method, effect, owner, name, args, kwargs, object)
    kind = str if isinstance(owner, Text) else getattr(owner, "numpy_type", None) or owner.kind
    effect = effects.method_effect(kind, name) if kind else effects.unknown_method_effect(name)
    effect = effect if kwargs.get("out") is None else Effect.UNKNOWN
    return _stage(f".{name}", None, effect, owner, name, args, kwargs, (name == "__enter__" and kind) or object)


def require_plain_key(key: object) -> None:
    """A callback is given a copy of a tensor, which no set or dict would know again."""
    if isinstance(key, Tensor) or (isinstance(key, tuple) and any(isinstance(part, Tensor) for part in key)):
        refuse("a tensor is looked up in a container that calls to Python use")


def _stage(
    label: str,
    callee: object,
    effect: Effect,
    function: Any,
    method: str | None,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    gives: type | None,
) -> Any:
    trace = current()
    if callee is not None and (effects.cannot_be_called_back(callee) or "exc_info" in kwargs):
        refuse(f"`{label}` cannot run in the middle of a compiled program")
    could_fold = effect.is_repeatable and not (effect is Effect.PURE and gives is None)
    if trace.speculation.attempts and could_fold and _are_numbers([function, args, list(kwargs.values())]):
        refuse(f"`{label}` needs the counter of a loop")
    for host in () if function is len else args:
        if type(host) is Host and host.kind and effects.cannot_be_called_back(host.kind):
            refuse(f"a {host.kind.__name__} cannot be used in the middle of a compiled program")
    if getattr(callee, "__self__", None) is os.environ and effects.is_writer(getattr(callee, "__name__", "")):
        refuse("`os.environ` is changed")
    code = [item for item in (*args, *kwargs.values()) if callable(item) and not isinstance(item, StandIn)]
    data = [item for item in (*args, *kwargs.values()) if not (callable(item) or isinstance(item, StandIn))]
    if code and lent.changes_something(code, given=data):
        effect = Effect.UNKNOWN
    arguments = Arguments(trace, label, effect, callee, method)
    _lend_listeners(arguments, callee, function)
    if isinstance(callee, type):
        arguments.lend_class(callee)
    arguments.direct, arguments.copied = (*args, *kwargs.values()), args[0] if function is _itself else None
    is_named = callable(function) and type(function) is not Host and method is None
    target = arguments.constant(function) if is_named and not _is_bound(function) else arguments.rebuild(function)
    target = target if method is None else f"getattr({target}, {method!r})"
    named = ", ".join(f"{key!r}: {arguments.rebuild(value)}" for key, value in kwargs.items())
    made = arguments.define(f"{target}, ({arguments.items(args)}), {{{named}}}")
    gives = None if effects.gives_nothing(callee) else gives
    result = gives if gives in (*_NUMBERS, None) else Origin(site_of_call(label))
    float_errors = np.geterr()
    site = Site(
        user_line(),
        made,
        *trampoline(callee, args, kwargs),
        effect if type(function) is not Host and method is None else None,
        result,
        arguments.lends_code or effect is Effect.UNKNOWN,
        trace.callbacks.lend_gradients,
        context.grad_enabled,
        None if float_errors == trace.callbacks.float_errors else float_errors,
    )
    trace.callbacks.acts += callee is not None and not effect.is_repeatable
    trace.callbacks.are_repeatable &= effect.is_repeatable and effect.spares_arguments
    types_ = [] if gives is None else [(number_dtype(gives) if gives in _NUMBERS else INT64, ())]
    outputs = emit(label, site, arguments.values, types_)
    if isinstance(result, Origin):
        return Host(outputs[0], None if gives is object else gives, result)
    return Scalar(outputs[0]) if outputs else None


def _lend_listeners(arguments: Arguments, callee: object, function: object) -> None:
    """`print` and `logging` run whatever the user has installed, which may differ on the next call."""
    source: Source
    logger, source = None, fixed(None, "sys.stdout")
    if type(function) is Host and isinstance(function.place, Known):
        logger, source = function.place
        if isinstance(logger, types.MethodType):
            logger, source = logger.__self__, attribute_of(source, "__self__")
        if not isinstance(logger, logging.Logger):
            return
    elif registry.module_of(callee) == "logging":
        logger, source = logging.root, fixed(logging.root, "logging.root")
    elif callee is not print and callee is not warnings.warn:
        return
    found = lent.listeners(logger)
    arguments.trace.outside.equal(found, computed(lent.listeners, source, label=source.label), "with other listeners")
    for listener in found:
        arguments.lend_code((listener, *(getattr(listener, name, None) for name in ("write", "flush", "filter"))))


def _are_numbers(value: object) -> bool:
    """Whether an unrolled loop would need no callback for it."""
    if type(value) in (list, tuple):
        assert isinstance(value, list | tuple)
        return all(map(_are_numbers, value))
    return _are_numbers(value.operands) if type(value) is Text else not isinstance(value, Tensor | Host)


def _is_bound(function: object) -> bool:
    owner = getattr(function, "__self__", None)
    return not isinstance(owner, types.ModuleType | type | np.ufunc | None) or kind_of(type(function)) is Kind.FOREIGN


def name_of(function: object) -> str:
    name = str(getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__))
    module = registry.module_of(function).partition(".")[0].lstrip("_")
    return name if module in ("builtins", "jitgraph") or "." in name else f"{module}.{name}"


@with_effect(Effect.MUTATING)
def _itself(value: object) -> object:
    return value


def hosted(container: object) -> Host:
    """A container that the traced code has just made, as one that belongs to callbacks."""
    kind = type(container)
    host: Host = _stage(f"{kind.__name__}(...)", _itself, Effect.MUTATING, _itself, None, [container], {}, kind)
    return host


def fetcher(host: Host) -> tuple[list[Value], Callable[[Sequence[Array]], Any]]:
    """The operands with which a callback finds the object behind `host`, and the function that finds it."""
    current().tensors.require_current_views()
    if isinstance(host.place, Value):
        return [host.place], lambda arrays: log_of(arrays[0]).find(arrays[1])
    references = current().callbacks.references
    index = references.setdefault(host.place.source, len(references))
    return [], lambda arrays: log_of(arrays[0]).references[index]


def keep(item: object, operands: list[Value]) -> state.Kept | None:
    """See `Capture.keep`. In a trace the object is staged again, and after the call it is the real one."""
    if not isinstance(item, Tensor | Scalar | StandIn | tuple) and current().outside.source(item):
        return state.Kept(lambda values: item)
    if type(item) is not Host:
        return None
    own, fetch = fetcher(item)
    if item.origin:
        item.origin.lasting = True
    start, is_outside = len(operands), not own
    remake = functools.partial(Host, kind=item.kind, origin=item.origin)  # a hook must hold no stand-in
    place = item.place if is_outside else None
    operands += [ticket(), *own]

    def restore(values: Sequence[Value]) -> object:
        given = values[start : start + 1 + len(own)]
        if given[0].data is not None:
            return fetch([value.array for value in given])
        return remake(place or given[1])

    return state.Kept(restore)
