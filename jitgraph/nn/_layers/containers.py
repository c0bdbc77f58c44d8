"""Layers that hold lists and dicts of layers or parameters."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from jitgraph._api import Section
from jitgraph._core.parameter import Parameter
from jitgraph.nn._layer import Layer

api = Section("Containers", "jitgraph.nn")


class _Ordered(Layer):
    """Sublayers by position."""

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._sub_layers.values()))

    def _key_at(self, index: int | str) -> str:
        if isinstance(index, str):
            return index
        keys = list(self._sub_layers)
        if not -len(keys) <= index < len(keys):
            raise IndexError(f"index {index} is out of range for {len(keys)} layers")
        return keys[index]

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return self._container_of(list(self._sub_layers.values())[index])
        return self._sub_layers[self._key_at(index)]

    def __setitem__(self, index: int | str, layer: Layer) -> None:
        self.add_sublayer(self._key_at(index), layer)

    def __delitem__(self, index: int | str | slice) -> None:
        for key in list(self._sub_layers)[index] if isinstance(index, slice) else [self._key_at(index)]:
            del self._sub_layers[key]
        if all([key.isdigit() for key in self._sub_layers]):
            self._renumber(list(self._sub_layers.values()))

    def _container_of(self, layers: list[Layer]) -> Layer:
        raise NotImplementedError

    def _renumber(self, layers: list[Layer]) -> None:
        self._sub_layers = {str(position): layer for position, layer in enumerate(layers)}

    def append(self, sublayer: Layer) -> Self:
        """Add a layer at the end."""
        position = len(self._sub_layers)
        while str(position) in self._sub_layers:
            position += 1
        self.add_sublayer(str(position), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        for layer in list(sublayers):
            self.append(layer)
        return self

    def insert(self, index: int, sublayer: Layer) -> Self:
        """Add a layer before position `index`. Layers are then named by their positions."""
        if not -len(self) <= index <= len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} layers")
        *layers, _ = self.append(sublayer)
        layers.insert(index, sublayer)
        self._renumber(layers)
        return self


@api
class Sequential(_Ordered):
    """Calls layers in turn. Takes layers, (name, layer) pairs, or one dict of them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        items = layers[0].items() if len(layers) == 1 and isinstance(layers[0], Mapping) else layers
        for item in items:
            if isinstance(item, list | tuple):
                if len(item) != 2 or not isinstance(item[0], str):
                    raise TypeError(
                        "Sequential takes layers or (name, layer) pairs; unpack a list as Sequential(*layers)"
                    )
                self.add_sublayer(*item)
            else:
                self.append(item)

    def _container_of(self, layers: list[Layer]) -> Layer:
        return Sequential(*layers)

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


@api
class LayerList(_Ordered):
    """A list whose layers, at first `sublayers`, are registered."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def _container_of(self, layers: list[Layer]) -> Layer:
        return LayerList(layers)


class _Keyed(Layer):
    """One of the registries, as a dict."""

    _registry: str

    def _entries(self) -> dict[str, Any]:
        entries: dict[str, Any] = self.__dict__[self._registry]
        return entries

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        raise NotImplementedError

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._entries()))

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._entries().keys()

    def values(self) -> ValuesView[Any]:
        """What it holds."""
        return self._entries().values()

    def items(self) -> ItemsView[str, Any]:
        """Pairs of a name and what it holds."""
        return self._entries().items()

    def pop(self, key: str) -> Any:
        """Remove an entry, and return it."""
        return self._entries().pop(key)

    def clear(self) -> None:
        """Remove every entry."""
        self._entries().clear()

    def update(self, sublayers: Any) -> None:
        """Add the entries of a mapping, or a sequence of pairs."""
        for key, item in sublayers.items() if hasattr(sublayers, "items") else sublayers:
            self[key] = item


@api
class LayerDict(_Keyed):
    """A dict whose layers, at first `sublayers`, are registered."""

    _registry = "_sub_layers"

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __setitem__(self, key: str, item: Any) -> None:
        self.add_sublayer(key, item)


@api
class ParameterDict(_Keyed):
    """A dict whose parameters are registered."""

    _registry = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __setitem__(self, key: str, item: Any) -> None:
        self.add_parameter(key, item)


@api
class ParameterList(Layer):
    """A list whose parameters are registered."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(() if parameters is None else parameters)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(list(self._parameters.values()))

    def __getitem__(self, index: int | slice) -> Any:
        selected = list(self._parameters.values())[index]
        return ParameterList(selected) if isinstance(index, slice) else selected

    def __setitem__(self, index: int, parameter: Parameter) -> None:
        self.add_parameter(list(self._parameters)[index], parameter)

    def append(self, parameter: Parameter) -> Self:
        """Add a parameter at the end."""
        self.add_parameter(str(len(self._parameters)), parameter)
        return self

    def extend(self, parameters: Iterable[Parameter]) -> Self:
        """Add parameters at the end."""
        for parameter in list(parameters):
            self.append(parameter)
        return self
