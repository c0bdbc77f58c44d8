"""Stand-ins for Python values that only a run of the program can settle."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from jitgraph._core.scalar import Scalar
from jitgraph._core.tensor import Tensor
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.sources import Known, brief
from jitgraph.jit._trace.tree_specs import TreeSpec


class StandIn:
    """Code that was not rewritten must never take a stand-in for the value itself."""

    def explain(self) -> NoReturn:
        raise NotImplementedError

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        self.explain()

    __bool__ = __len__ = __index__ = __float__ = __int__ = __format__ = __str__ = __repr__ = __array__ = _refuse
    __call__ = __getitem__ = __setitem__ = __contains__ = __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __neg__ = _refuse
    __hash__ = object.__hash__


@dataclass(eq=False, repr=False)
class Either(StandIn):
    """`options[selector]`: what a variable holds after paths that gave it unlike values."""

    selector: Value
    options: tuple[Any, ...]
    name: str

    def explain(self) -> NoReturn:
        kinds = "".join(f"\non one path: {summary(option)}" for option in self.options)
        refuse(f"{self.name} differs in kind between the paths of a tensor condition{kinds}", "Make them alike")


@dataclass(eq=False, repr=False)
class DynamicList(StandIn):
    """Sits in a list, in place of the items that staged control flow appended.

    `columns` has a leading axis of items: an extent, then one value for each leaf of `element`, then the tallies.
    """

    element: TreeSpec
    columns: list[Value]

    @property
    def length(self) -> Dim:
        return self.columns[0].shape[0]

    def explain(self) -> NoReturn:
        refuse(
            "a list whose length depends on a tensor is used in a way that needs its length",
            "Use only append, len, indexing, iteration, stack and concat on it",
        )


@dataclass(eq=False, repr=False)
class Indexed(StandIn):
    """A range, or a zip or enumeration of tensors' rows, which a staged loop can index."""

    length: int | Scalar
    item: Callable[[int | Scalar], Any]
    one_shot: type | None = None  # the class of the iterator that it stands for; None for a range
    used: bool = False

    def begin(self) -> None:
        if self.one_shot and self.used:
            refuse("an iterator over tensors is used twice")
        self.used = True

    def __iter__(self) -> Iterator[Any]:
        self.begin()
        return map(self.item, range(self.length))

    def explain(self) -> NoReturn:
        refuse("a range whose bounds are tensors is used other than in a `for`")


@dataclass(eq=False, repr=False)
class Text(StandIn):
    """A string with tensors formatted into it: `render` makes it from the values of `operands`, when it is needed."""

    render: Callable[..., str]
    operands: tuple[Tensor | Scalar, ...]

    def explain(self) -> NoReturn:
        refuse("a string made from a tensor's value is needed while compiling")


@dataclass(eq=False, repr=False)
class Unusable(StandIn):
    """A result that no program can make, which does no harm as long as it is ignored."""

    reason: str

    def explain(self) -> NoReturn:
        refuse(self.reason)


@dataclass(eq=False)
class Origin:
    """The callback that gives a host object. Unless the object is `lasting`, the next run of that replaces it."""

    site: Hashable
    lasting: bool = False


@dataclass(eq=False, repr=False)
class Host(StandIn):
    """An object that only callbacks touch. `place` is its handle in the call's log, or where it is found outside."""

    place: Value | Known
    kind: type | None = None  # its class, if that is certain
    origin: Origin | None = None  # None if it has come out of a region

    def explain(self) -> NoReturn:
        what = f"`{self.place.source.label}`" if isinstance(self.place, Known) else "the result of a call to Python"
        refuse(f"{what} is needed while compiling, and is known only when the program runs")


@dataclass(frozen=True)
class ListContent:
    """A list as one value. With `appended`, `items` follow what it held before the call, which no one has read."""

    items: tuple[Any, ...]
    appended: bool = False


def summary(value: object) -> str:
    if isinstance(value, ListContent):
        return f"a list that has grown by {len(value.items)}" if value.appended else summary(list(value.items))
    if isinstance(value, Scalar):
        return f"a Python {value.kind.__name__}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, Tensor):
        return str(value._value.type)
    if isinstance(value, StandIn):
        return "a string" if type(value) is Text else "a Python object"
    return "nothing" if value is UNBOUND else brief(value)
