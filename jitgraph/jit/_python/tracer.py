"""The trace with Python's semantics on top, and the operators under the names by which rewritten code calls them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from jitgraph._core.state import Kept
from jitgraph.ir.graph import Value
from jitgraph.jit._control.branch import defined
from jitgraph.jit._errors import Abort
from jitgraph.jit._host import borrowing, callbacks
from jitgraph.jit._python import (
    arithmetic,
    attributes,
    calls,
    classes,
    conditions,
    copying,  # noqa: F401  (it registers its models)
    exceptions,
    imports,
    introspection,  # noqa: F401  (it registers its models)
    items,
    iteration,
    iterators,
    layers,  # noqa: F401  (it registers its models)
    loops,
    matching,
    text,
    using,
    variables,
)
from jitgraph.jit._python.runtime import OPERATORS
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.journal import NOTHING, UNBOUND
from jitgraph.jit._trace.state import Trace

_NAMES = {
    arithmetic: "binary compare unary update",
    attributes: "Attributes attribute method",
    calls: "callee",
    classes: "base_class class_value new_class",
    conditions: "and_ choose decide if_ or_ truth",
    exceptions: "Attempt Cleanup Managed assert_ caught raising try_",
    imports: "imported",
    items: "Items Keys",
    iteration: "iterate mapping unpack",
    iterators: "unzip",
    loops: "add_up collect collect_dict collect_set for_ generate while_",
    matching: "is_mapping is_sequence other_entries positional_field",
    text: "format_value join_text",
    using: "hashable new use",
    variables: "Cell Globals assign named new_cells",
}
vars(OPERATORS).update({name: getattr(module, name) for module, names in _NAMES.items() for name in names.split()})
vars(OPERATORS).update(Abort=Abort, NOTHING=NOTHING, UNBOUND=UNBOUND, defined=defined, born=objects.born)
vars(OPERATORS).update({function.__name__: function for function in (getattr, isinstance, len, list)})


class Tracer(Trace):
    def callee(self, function: Any) -> Callable[..., Any]:
        return calls.callee(function)

    def content(self, item: Any) -> Sequence[object] | None:
        return borrowing.content(item)

    def borrowed(self, item: Any) -> Any:
        return item

    def copied(self, item: Any) -> None:
        if isinstance(item, list | dict | set) or objects.is_record(item):
            objects.born(item)

    def keep(self, item: Any, operands: list[Value]) -> Kept | None:
        return callbacks.keep(item, operands)
