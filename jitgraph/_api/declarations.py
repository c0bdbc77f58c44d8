"""The record of public names: where each is exported, and under which heading the reference lists it."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar, overload

from jitgraph._api.calling import in_place_form, with_conventions
from jitgraph._api.glossary import explained
from jitgraph._core.tensor import Tensor

Item = TypeVar("Item", bound=Callable[..., Any])
TENSOR = "jitgraph.Tensor"


class Entry(NamedTuple):
    item: Any
    section: str


DECLARED: dict[str, dict[str, Entry]] = collections.defaultdict(dict)  # by module, or `TENSOR`, and then by name


class Section:
    """A decorator that declares functions and classes as names of `modules`, listed under `title`."""

    def __init__(self, title: str, *modules: str) -> None:
        self.title, self.modules = title, modules

    @overload
    def __call__(self, item: Item, /) -> Item: ...

    @overload
    def __call__(
        self,
        /,
        *,
        method: bool = False,
        in_place: bool | Literal["rebinding"] = False,
        aliases: str = "",
        also_in: str = "",
    ) -> Callable[[Item], Item]: ...

    def __call__(self, item: Any = None, /, **options: Any) -> Any:
        """With `method` it is also a method of Tensor, and with `in_place` it has a form that ends in an underscore.

        `aliases` holds further names for it, wherever it goes; one with dots is a whole path. `also_in` is one more
        module. A "rebinding" in-place form may change the shape or dtype.
        """
        return (lambda item: self._declare(item, **options)) if item is None else self._declare(item)

    def _declare(
        self, item: Any, method: bool = False, in_place: bool | str = False, aliases: str = "", also_in: str = ""
    ) -> Any:
        item.__doc__ = explained(item)
        if not inspect.isclass(item):
            item = with_conventions(item)
        owners = [*self.modules, *also_in.split(), *[TENSOR] * method]
        names = [item.__name__, *(alias for alias in aliases.split() if "." not in alias)]
        writing = in_place_form(item, in_place == "rebinding") if in_place else None
        for owner in owners:
            for name in names:
                self._record(owner, name, item)
                if writing is not None:
                    self._record(owner, f"{name}_", writing)
        for owner, _, name in (alias.rpartition(".") for alias in aliases.split() if "." in alias):
            self._record(owner, name, item)
        return item

    def plain(self, item: Item) -> Item:
        """Declare a function that reads no tensors, or may be handed a layer: it gets no calling conventions."""
        item.__doc__ = explained(item)
        self.add(item)
        return item

    def add(self, *items: Any, **named: Any) -> None:
        """Declare things as they are: `items` under their own names, and `named` ones under those."""
        for name, item in ({item.__name__: item for item in items} | named).items():
            for module in self.modules:
                self._record(module, name, item)

    def _record(self, owner: str, name: str, item: Any) -> None:
        DECLARED[owner][name] = Entry(item, self.title)
        if owner == TENSOR:
            setattr(Tensor, name, item)


def export(namespace: dict[str, Any]) -> list[str]:
    """Put the names declared for a module into its `namespace`, and give all its public names.

    The module must have imported the files that declare them.
    """
    namespace.update({name: entry.item for name, entry in DECLARED[namespace["__name__"]].items()})
    return sorted(name for name in namespace if not name.startswith("_"))
