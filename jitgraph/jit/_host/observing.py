"""Taking the result of a callback into the program.

Only a run can tell its type. So a trace that first needs it ends there, the call is rehearsed up to that point, and
the next trace knows what was observed. The program checks it on every run, and stops if it finds something new.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from jitgraph._core.scalar import Scalar, number_dtype
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.host import ResultType
from jitgraph.ir.types import DTYPES, INT64, Array
from jitgraph.jit._errors import DeadEnd, Mismatch, refuse, user_line
from jitgraph.jit._host.callbacks import emit, fetcher, site_of_call
from jitgraph.jit._host.log import log_of
from jitgraph.jit._trace.numbers import is_stageable
from jitgraph.jit._trace.registry import Kind, kind_of
from jitgraph.jit._trace.sources import Known
from jitgraph.jit._trace.speculation import Observed
from jitgraph.jit._trace.stand_ins import Either, Host, Origin
from jitgraph.jit._trace.state import current

_MAX_ALTERNATIVES = 4
_MAX_ITEMS = 256


def _observe(value: object, exactly: bool) -> Observed:
    kind = type(value)
    if isinstance(value, Tensor):
        return Observed(Tensor, value_of(value).dtype, value_of(value).array.shape)
    if isinstance(value, np.ndarray) and value.dtype in DTYPES:
        return Observed(np.ndarray, value.dtype, value.shape)
    if (kind is bool or kind is np.bool_ or is_stageable(value)) and not exactly:
        return Observed(kind, number_dtype(kind))
    if kind in (list, tuple):
        assert isinstance(value, list | tuple)
        return Observed(kind, detail=len(value))
    is_value = kind_of(kind) in (Kind.VALUE, Kind.CONSTANT) and isinstance(value, Hashable) and value == value
    return Observed(kind, detail=(value,) if is_value else None)


def _result_types(option: Observed) -> list[ResultType]:
    if option.dtype is not None:
        return [(option.dtype, option.shape)]
    return [(INT64, ())] * option.detail if isinstance(option.detail, int) and option.detail <= _MAX_ITEMS else []


def settle(host: Host, *, exactly: bool = False, convert: Callable[[Any], object] | None = None) -> Any:
    """What compiled code computes with for `host`, or for `convert` of it; a choice, if that has varied.

    An array gives a tensor, a number a staged one unless `exactly`, and a list or tuple one of host objects.
    """
    if not exactly and (ahead := current().callbacks.read_ahead.get(id(host))) is not None:
        return wrap(value_of(ahead))
    trace, (operands, fetch) = current(), fetcher(host)
    made_by = host.origin.site if host.origin else host.place.source.label if isinstance(host.place, Known) else None
    site = (made_by, exactly) if made_by and not convert else site_of_call((made_by, exactly))
    options = trace.speculation.history.observed.get(site, ())
    if len(options) > _MAX_ALTERNATIVES:
        refuse(f"a call to Python has given more than {_MAX_ALTERNATIVES} kinds or lengths of result here")
    layouts = [_result_types(option) for option in options]

    def run(arrays: Sequence[Array]) -> Sequence[Array]:
        value: Any = convert(fetch(arrays)) if convert else fetch(arrays)
        found = _observe(value, exactly)
        chosen = next((index for index, option in enumerate(options) if option.admits(found)), None)
        if chosen is None:
            raise Mismatch(site, found)
        results = [np.array(chosen, INT64)]
        for index, types in enumerate(layouts):
            if index != chosen:
                results += [np.zeros([size or 0 for size in shape], dtype) for dtype, shape in types]
            elif found.dtype is not None:
                results.append(
                    np.array(value_of(value).array if found.kind is Tensor else value, found.dtype, order="C")
                )
            elif types:
                results += [log_of(arrays[0]).keep(item, None) for item in value]
        return results

    trace.callbacks.observed[site] = user_line()
    selector, *outputs = emit("result", run, operands, [(INT64, ()), *(type for types in layouts for type in types)])
    if not options:
        trace.callbacks.unobserved.append(user_line())
        raise DeadEnd
    remaining = iter(outputs)
    staged = [_staged(option, [next(remaining) for _ in types], site) for option, types in zip(options, layouts)]
    for option, tensor in zip(options, staged):
        if option.kind is Tensor and trace.paths.are_tracked and not convert:
            _note_shared(host, trace.paths.every_code(tensor))
    return staged[0] if len(staged) == 1 else Either(selector, tuple(staged), "the result of a call to Python")


def _note_shared(host: Host, codes: Value) -> None:
    """If the tensor outlives the call, the caller must get the one that Python gave."""
    operands, fetch = fetcher(host)

    def run(arrays: Sequence[Array]) -> Sequence[Array]:
        if isinstance(given := fetch(arrays), Tensor):
            log_of(arrays[0]).shared(arrays[-1], given)
        return []

    emit("result", run, [*operands, codes], [])


def _staged(option: Observed, values: Sequence[Value], site: Hashable) -> Any:
    if option.kind in (Tensor, np.ndarray) and values:
        tensor = wrap(values[0])
        if option.kind is Tensor:
            current().tensors.shared[id(tensor)] = tensor, user_line()
        return tensor
    if option.dtype is not None:
        return Scalar(values[0], option.kind if issubclass(option.kind, np.generic) else None)
    if isinstance(option.detail, tuple):
        return option.detail[0]
    if option.detail != len(values):
        what = f"a {option.kind.__name__}" + (f" of {option.detail} items" if option.detail else "")
        refuse(f"a call to Python gives {what}, which compiled code cannot compute with")
    return option.kind(Host(value, None, Origin((site, index), True)) for index, value in enumerate(values))
