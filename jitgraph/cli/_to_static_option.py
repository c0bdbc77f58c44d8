"""`--to-static MODULE:NAME`: compiling a function of a script or a library without editing it."""

from __future__ import annotations

import ast
import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

from jitgraph.cli._errors import UsageError


class Definition(NamedTuple):
    module: str
    path: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Definition:
        module, _, name = text.partition(":")
        if not all(word.isidentifier() for word in (*module.split("."), *name.split("."))):
            raise UsageError(f"--to-static takes MODULE:NAME, such as mylib:Model.train_step, but got {text!r}")
        return cls(module, tuple(name.split(".")))

    def __str__(self) -> str:
        return f"{self.module}:{'.'.join(self.path)}"


def decorate(script: ast.Module, target: Definition) -> None:
    """Put `@to_static` on a function of the script itself, which does its work while it is being loaded."""
    found: list[ast.AST] = [script]
    for name in target.path:
        found = [node for parent in found for node in _definitions(parent) if node.name == name]
    functions = [node for node in found if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise UsageError(f"--to-static {target}: the script defines no function {'.'.join(target.path)}")
    for function in functions:
        first = function.decorator_list[0] if function.decorator_list else function
        decorator = ast.parse("__import__('jitgraph').to_static", mode="eval").body
        for node in ast.walk(decorator):
            ast.copy_location(node, first)
        function.decorator_list.insert(0, decorator)


def _definitions(parent: ast.AST) -> list[ast.FunctionDef | ast.ClassDef]:
    children = ast.iter_child_nodes(parent)
    return [
        x
        for child in children
        for x in ([child] if isinstance(child, ast.FunctionDef | ast.ClassDef) else _definitions(child))
    ]


class Importer(importlib.abc.MetaPathFinder):
    """Compiles each target once the script has imported its module, and no sooner: scripts set things up first."""

    def __init__(self, targets: Sequence[Definition]) -> None:
        self.waiting = list(targets)
        for target in targets:
            package = target.module.partition(".")[0]
            if package not in sys.modules and importlib.util.find_spec(package) is None:
                raise UsageError(f"--to-static {target}: there is no module {package}")
        for name in {target.module for target in targets} & sys.modules.keys():
            self._loaded(sys.modules[name])

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not any(waiting.module == name for waiting in self.waiting):
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)
        return spec

    def _loaded(self, module: ModuleType) -> None:
        for target in [target for target in self.waiting if target.module == module.__name__]:
            self.waiting.remove(target)
            _compile(module, target)


class _Loader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader, importer: Importer) -> None:
        self._loader, self._importer = loader, importer

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            self._importer._loaded(module)
        except UsageError as error:  # the script must not catch this as an ordinary failure to import
            print(f"jitgraph run: {error}", file=sys.stderr)
            raise SystemExit(2) from None


def _compile(module: ModuleType, target: Definition) -> None:
    from jitgraph.jit import StaticFunction, to_static

    owner: object = None
    member: Any = module
    for name in target.path:
        if not hasattr(member, name):
            raise UsageError(f"--to-static {target}: {getattr(member, '__name__', 'that object')} has no {name}")
        owner = member
        member = inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name)
    if not (inspect.isroutine(member) or isinstance(member, StaticFunction)):
        raise UsageError(f"--to-static {target}: that is a {type(member).__name__}, not a function or a method")
    setattr(owner, name, compiled := to_static(member))
    home = sys.modules.get(getattr(member, "__module__", ""))
    if getattr(home, name, None) is member:  # a package's own code calls it where it is defined
        setattr(home, name, compiled)
