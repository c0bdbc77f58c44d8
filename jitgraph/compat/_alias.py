"""Makes `import paddle` mean jitgraph.

`paddle` is a module of its own, since it also has the legacy names and Paddle's version. Below it, `paddle.nn` and
the rest are jitgraph's own module objects.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import jitgraph
from jitgraph._core.tensor import Tensor
from jitgraph.compat import _legacy
from jitgraph.compat._paths import is_out_of_scope, lacks


class _Finder:
    """Finds and loads every module under `paddle`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        if root == "jitgraph" and is_out_of_scope(f"paddle.{rest}"):  # `from paddle.static import Program` asks so
            raise ModuleNotFoundError(lacks(f"paddle.{rest}"))
        if root != "paddle":
            return None
        parent, _, leaf = name.rpartition(".")
        module = _submodule(sys.modules[parent], leaf) if parent else _root()
        if module is None:
            raise ModuleNotFoundError(lacks(name))  # with a `name`, `from paddle import x` would drop the text
        _explain_missing_names()
        return ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        # The import system returns what it finds here afterwards, and leaves that module's own spec alone.
        assert placeholder.__spec__ is not None
        sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state


def _submodule(parent: ModuleType, leaf: str) -> ModuleType | None:
    if isinstance(found := getattr(parent, leaf, None), ModuleType):
        return found
    name = f"{parent.__name__}.{leaf}"
    if leaf.startswith("_") or not name.startswith("jitgraph."):
        return None
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return None


def _explain_missing_names() -> None:
    for name, module in list(sys.modules.items()):
        path = name.split(".")
        if path[0] == "jitgraph" and path[1:2] and path[1] in jitgraph.__all__ and "._" not in name:
            vars(module).setdefault("__getattr__", _legacy.fallback(".".join(["paddle", *path[1:]])))
            vars(module).setdefault("__path__", [])  # in Paddle it may be a package


def _root() -> ModuleType:
    paddle = _legacy.package("paddle", **_legacy.names())
    fallback = _legacy.fallback("paddle")

    def find(name: str) -> Any:
        if name not in jitgraph.__all__:
            return fallback(name)
        setattr(paddle, name, getattr(jitgraph, name))
        _explain_missing_names()
        return vars(paddle)[name]

    loaded = {name: item for name, item in vars(jitgraph).items() if name in jitgraph.__all__}
    vars(paddle).update(loaded, __getattr__=find, __all__=jitgraph.__all__, __doc__=jitgraph.__doc__, paddle=paddle)
    vars(paddle)["__dir__"] = lambda: sorted({*vars(paddle), *jitgraph.__all__})
    return paddle


def _missing_method(name: str) -> property:
    """A `__getattr__` on Tensor would slow every attribute access, so each name gets a property."""
    return property(lambda _: _legacy.fallback("paddle.Tensor")(name))


def is_installed() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def install_as_paddle() -> None:
    """Make `import paddle`, and its submodules, give jitgraph in this process. Call it before importing Paddle code."""
    if is_installed():
        return
    if "paddle" in sys.modules:
        raise RuntimeError("paddle is already imported; call install_as_paddle() before the first `import paddle`")
    for name in _legacy.MISSING_METHODS - vars(Tensor).keys():
        setattr(Tensor, name, _missing_method(name))
    sys.meta_path.insert(0, _Finder())
    importlib.import_module("paddle")
