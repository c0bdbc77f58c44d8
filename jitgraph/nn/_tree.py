"""The part of `Layer` that registers parameters, buffers and sublayers, and walks them.

A compiled function rewrites and guards these methods like its own code, so they stay plain Python.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jitgraph._core.parameter import Parameter
from jitgraph._core.tensor import Tensor

_REGISTRIES = ("_parameters", "_sub_layers", "_buffers")


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Tree:
    def __init__(self) -> None:
        self._parameters: dict[str, Any] = {}
        self._sub_layers: dict[str, Any] = {}
        self._buffers: dict[str, Any] = {}
        self._transient_buffers: tuple[str, ...] = ()  # left out of the state dict

    def __getattr__(self, name: str) -> Any:
        fields = self.__dict__
        if "_buffers" not in fields:  # the last to be made
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}: call super().__init__() first")
        for key in _REGISTRIES:
            registry = fields[key]
            if name in registry:
                return registry[name]
        return object.__getattribute__(self, name)  # raises; for a property that failed, with its own error

    def __setattr__(self, name: str, value: object) -> None:
        fields = self.__dict__
        if isinstance(value, Parameter | Tree) and not isinstance(getattr(type(self), name, None), property):
            self._register_member("_parameters" if isinstance(value, Parameter) else "_sub_layers", name, value)
            return
        for key in _REGISTRIES:
            if key in fields and name in fields[key]:
                if not (value is None or (key == "_buffers" and isinstance(value, Tensor))):
                    wanted = {"_parameters": "Parameter", "_sub_layers": "Layer", "_buffers": "Tensor"}[key]
                    raise TypeError(f"{name!r} holds a {wanted}, and cannot be set to a {type(value).__name__}")
                fields[key][name] = value
                return
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for key in _REGISTRIES:
            if name in self.__dict__[key]:
                del self.__dict__[key][name]
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *[name for key in _REGISTRIES for name in self.__dict__.get(key, ())]]

    def _register_member(self, registry: str, name: str, value: object) -> None:
        fields = self.__dict__
        if registry not in fields:
            raise ValueError(f"call super().__init__() before giving {type(self).__name__} its {name!r}")
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, but got {name!r}")
        for holder in (fields, *[fields[key] for key in _REGISTRIES if key != registry]):
            if name in holder:
                del holder[name]
        fields[registry][name] = value

    def _register_tensor(self, registry: str, name: str, tensor: object, kind: type) -> None:
        if not (tensor is None or isinstance(tensor, kind)):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, but got {type(tensor).__name__}")
        if isinstance(name, str) and (not name or "." in name):
            raise KeyError(f"the name {name!r} must not be empty or contain a dot")
        if hasattr(self, name) and name not in self.__dict__[registry]:
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        self._register_member(registry, name, tensor)

    def add_parameter(self, name: str, parameter: Any) -> Any:
        """Register `parameter` under `name`, and return it."""
        self._register_tensor("_parameters", name, parameter, Parameter)
        return parameter

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Register state that is not trained. The state dict holds it if it is `persistable`.

        `tensor` is the buffer.
        """
        self._register_tensor("_buffers", name, tensor, Tensor)
        others = tuple([other for other in self._transient_buffers if other != name])
        self._transient_buffers = others if persistable else (*others, name)

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        """Register `sublayer` under `name`, and return it."""
        if not (sublayer is None or isinstance(sublayer, Tree)):
            raise TypeError(f"the sublayer {name!r} must be a Layer, but got {type(sublayer).__name__}")
        self._register_member("_sub_layers", name, sublayer)
        return sublayer

    def get_sublayer(self, target: str) -> Any:
        """The sublayer at the dotted path `target`."""
        layer = self
        for name in target.split(".") if target else ():
            layer = getattr(layer, name)
            if not isinstance(layer, Tree):
                raise AttributeError(f"{name!r} in {target!r} is not a Layer")
        return layer

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """The direct sublayers, each once, with their names."""
        return self._first_of_each([(name, layer) for name, layer in self._sub_layers.items()], True)

    def children(self) -> Iterator[Any]:
        """The direct sublayers, each once."""
        return iter([layer for _, layer in self.named_children()])

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False, layers_set: Any = None, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """The layers at any depth, parents first, with dotted paths. Those in `layers_set` are skipped and added.

        With `include_self`, this layer comes first. Each name starts with `prefix`. With `remove_duplicate`, one that
        is shared comes once.
        """
        found: list[tuple[str, Any]] = []
        self._collect_layers(prefix, found, {} if remove_duplicate else None)
        found = found if include_self else found[1:]
        if layers_set is not None:
            found = [(path, layer) for path, layer in found if layer not in layers_set]
            layers_set.update([layer for _, layer in found])
        return iter(found)

    def _collect_layers(self, path: str, found: list[tuple[str, Any]], seen: dict[int, bool] | None) -> None:
        if seen is not None:
            if id(self) in seen:
                return
            seen[id(self)] = True
        found.append((path, self))
        for name, layer in self._sub_layers.items():
            if layer is not None:
                layer._collect_layers(joined(path, name), found, seen)

    def sublayers(self, include_self: bool = False) -> list[Any]:
        """The layers at any depth, each once.

        With `include_self`, this layer comes first.
        """
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def _descendants(self, prefix: str, include_sublayers: bool, remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
        if include_sublayers:
            return self.named_sublayers(prefix, True, None, remove_duplicate)
        return iter([(prefix, self)])

    def _first_of_each(self, named: list[tuple[str, Any]], remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
        first: dict[int, tuple[str, Any]] = {}
        for position, (name, item) in enumerate(named):
            key = id(item) if remove_duplicate else position
            if item is not None and key not in first:
                first[key] = name, item
        return iter(list(first.values()))

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with dotted paths.

        Without `include_sublayers`, only its own. Each name starts with `prefix`. With `remove_duplicate`, one that is
        shared comes once.
        """
        layers = self._descendants(prefix, include_sublayers, remove_duplicate)
        named = [(joined(path, name), item) for path, layer in layers for name, item in layer._parameters.items()]
        return self._first_of_each(named, remove_duplicate)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """The parameters, each once.

        Without `include_sublayers`, only its own.
        """
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The registered buffers and the attributes that hold a tensor, with dotted paths.

        Without `include_sublayers`, only its own. Each name starts with `prefix`. With `remove_duplicate`, one that is
        shared comes once.
        """
        named = [
            (joined(path, name), item)
            for path, layer in self._descendants(prefix, include_sublayers, remove_duplicate)
            for name, item in [*layer._buffers.items(), *layer.__dict__.items()]
            if isinstance(item, Tensor)
        ]
        return self._first_of_each(named, remove_duplicate)

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """The buffers, each once.

        Without `include_sublayers`, only its own.
        """
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]
