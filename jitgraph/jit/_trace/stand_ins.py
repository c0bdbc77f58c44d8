"""Stand-ins for Python values that only a run of the program can settle."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.jit._errors import refuse

if TYPE_CHECKING:
    from jitgraph.jit._control.forms import Form


class StandIn:
    """Code that was not rewritten must never take a stand-in for the value itself."""

    def explain(self) -> NoReturn:
        raise NotImplementedError

    def _refuse(self, *_: object) -> Any:
        self.explain()

    __bool__ = __len__ = __index__ = __float__ = __format__ = __str__ = __call__ = __getitem__ = __array__ = _refuse
    __eq__ = __lt__ = __gt__ = __add__ = __radd__ = __mul__ = __rmul__ = _refuse
    __hash__ = object.__hash__


@dataclass(eq=False, repr=False)
class Either(StandIn):
    """`options[selector]`: what a variable holds after paths that gave it unlike values."""

    selector: Value
    options: tuple[Any, ...]
    name: str

    def explain(self) -> NoReturn:
        from jitgraph.jit._trace.tensors import summary

        kinds = "".join(f"\non one path: {summary(option)}" for option in self.options)
        refuse(f"{self.name} differs in kind between the paths of a tensor condition{kinds}", "Make them alike")


@dataclass(eq=False, repr=False)
class Run(StandIn):
    """Sits in a list, in place of the items that staged control flow appended.

    `columns` has a leading axis of items: an extent, then one value for each leaf of `element`.
    """

    element: Form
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

    length: Any  # an int or a Scalar
    item: Callable[[Any], Any]
    one_shot: bool = False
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
    """A string with tensors formatted into it: `render` makes it from the values of `operands`."""

    render: Callable[..., str]
    operands: tuple[Any, ...]

    def explain(self) -> NoReturn:
        refuse("a string made from a tensor's value is used other than in `print` or an exception")
