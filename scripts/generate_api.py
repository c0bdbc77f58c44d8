"""Write the type stubs and the tables of docs/api.md from the `@api` declarations. With --check, only compare."""

from __future__ import annotations

import ast
import collections
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jitgraph
from jitgraph._api.declarations import DECLARED, TENSOR
from jitgraph.nn._stateless import Stateless

ROOT = Path(__file__).parents[1]
HEADER = "# Written by scripts/generate_api.py from the `@api` declarations."
INTERNAL = {"jitgraph.cli", "jitgraph.codegen", "jitgraph.ir", "jitgraph.passes"}
REGION = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)


def public_modules(module: ModuleType = jitgraph) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", []), f"{module.__name__}."):
        if "._" not in found.name and found.name not in INTERNAL:
            yield from public_modules(importlib.import_module(found.name))


@functools.cache
def imports_of(module: str) -> dict[str, str]:
    """For each name that the source of `module` imports with `from`, where it comes from."""
    statements = ast.walk(ast.parse(inspect.getsource(sys.modules[module])))
    return {alias.name: node.module for node in statements if isinstance(node, ast.ImportFrom) for alias in node.names}


class Stub:
    """The text of a .pyi file."""

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = collections.defaultdict(set)
        self.lines: list[str] = []

    def annotation(self, text: str, function: Any) -> str:
        """An annotation of `function`, whose names get imported. Built-in ones are qualified, as ours hide some."""
        module = inspect.unwrap(function).__module__

        def resolve(match: re.Match[str]) -> str:
            name = match[0]
            if name == "None" or name[0] in "'\"":
                return name
            if name not in vars(sys.modules[module]) or name in ("bool", "complex", "slice"):
                return f"builtins.{name}"
            self.imports[imports_of(module).get(name, module)].add(name)
            return name

        return re.sub(r"'[^']*'|\"[^\"]*\"|(?<![.\w])[A-Za-z_]\w*", resolve, text)

    def function(self, name: str, function: Any, parameters: list[inspect.Parameter], doc: str | None = None) -> str:
        """A `def` with those `parameters` of `function`, and with `doc` as its docstring."""
        parts, is_keyword_only = [], False
        for parameter in parameters:
            if parameter.kind is parameter.KEYWORD_ONLY and not is_keyword_only:
                parts.append("*")
            is_keyword_only |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
            text = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "") + parameter.name
            if parameter.annotation is not parameter.empty:
                text += f": {self.annotation(parameter.annotation, function)}"
            parts.append(text if parameter.default is parameter.empty else f"{text} = {parameter.default!r}")
        result = self.annotation("None" if name == "__init__" else function.__annotations__["return"], function)
        summary = (doc or "").partition("\n\n")[0]
        return f"def {name}({', '.join(parts)}) -> {result}:" + (f' """{summary}"""' if summary else " ...")

    def text(self) -> str:
        imports = [f"from {module} import {', '.join(sorted(names))}" for module, names in sorted(self.imports.items())]
        return "\n".join([HEADER, "import builtins", *imports, "", *self.lines, ""])


def parameters_of(function: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def methods_stub() -> str:
    stub, this = Stub(), inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    stub.lines.append("class Methods:")
    for name, (item, _) in sorted(DECLARED[TENSOR].items()):
        if isinstance(item, property):
            stub.lines += ["    @property", "    " + stub.function(name, item.fget, [this], item.__doc__)]
            if item.fset is not None:
                setter = stub.function(name, item.fset, [this, *parameters_of(item.fset)[1:]])
                stub.lines += [f"    @{name}.setter", "    " + setter]
        elif name not in ("__reduce__", "__repr__"):  # `object` types these already
            method = stub.function(name, item, [this, *parameters_of(item)[1:]], item.__doc__)
            stub.lines.append(f"    {method}" + "  # type: ignore[override]" * (name in ("__eq__", "__ne__")))
    return stub.text()


def module_stub(module: ModuleType) -> str:
    stub = Stub()
    for name in module.__all__:
        item = getattr(module, name)
        if inspect.ismodule(item):
            stub.lines.append(f"from {module.__name__} import {name} as {name}")
        elif isinstance(item, jitgraph.dtype):
            stub.lines.append(f"{name}: dtype")
        elif not callable(item):
            stub.lines.append(f"{name}: {'None' if item is None else f'builtins.{type(item).__name__}'}")
        elif inspect.isclass(item) and issubclass(item, Stateless):
            stub.lines += layer_stub(stub, name, item)
        elif getattr(sys.modules[item.__module__], item.__name__, None) is not item:  # an in-place form
            stub.lines.append(stub.function(name, item, parameters_of(item), item.__doc__))
        elif item.__name__ == name:
            stub.lines.append(f"from {item.__module__} import {name} as {name}")
        else:
            stub.lines += [f"from {item.__module__} import {item.__name__} as _{name}", f"{name} = _{name}"]
    if "__version__" in vars(module):
        stub.lines.append("__version__: str")
    stub.lines.append(f"__all__ = {module.__all__}")
    return stub.text()


def layer_stub(stub: Stub, name: str, layer: type[Stateless]) -> list[str]:
    function = inspect.getclosurevars(layer.__init__).nonlocals["function"]
    methods = [stub.function(key, function, parameters_of(getattr(layer, key))) for key in ("__init__", "forward")]
    stub.imports["jitgraph.nn._layer"].add("Layer as _Layer")
    summary = layer.__doc__.partition("\n\n")[0]
    return [f"class {name}(_Layer):", f'    """{summary}"""', *(f"    {method}" for method in methods)]


def listed(names: Any) -> str:
    return " ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lower(), name)))


def table(heading: str, rows: dict[str, Any]) -> str:
    lines = [f"| {key} | {listed(names)} |" for key, names in rows.items()]
    return "\n".join([f"| {heading} | Names |", "| --- | --- |", *lines, ""])


def sections(owner: str, modules: dict[str, ModuleType]) -> str:
    """The names of a module or of Tensor, by the section that declares them."""
    titles = {name: entry.section for name, entry in DECLARED[owner].items()}
    if owner == TENSOR:  # the class body holds the rest
        titles = dict.fromkeys(vars(jitgraph.Tensor), "Data and gradients") | titles
    else:
        titles = dict.fromkeys(modules[owner].__all__, "Modules") | titles
        titles |= {name: title for name, (_, title) in vars(modules[owner]).get("_LAZY", {}).items()}
    rows = collections.defaultdict(list)
    for name, title in sorted(titles.items(), key=lambda pair: pair[1].lstrip("[")):
        if not name.startswith("_"):
            rows[title].append(name)
    return table("Group", rows)


def reference(text: str, modules: dict[str, ModuleType]) -> str:
    apart = set(re.findall(r"^## `(.+)`", text, re.M))
    others = {f"`{name}`": module.__all__ for name, module in sorted(modules.items()) if name not in apart}

    def fill(match: re.Match[str]) -> str:
        return match[1] + (table("Module", others) if match[2] == "others" else sections(match[2], modules)) + match[3]

    return REGION.sub(fill, text)


def generated() -> dict[Path, str]:
    modules = {module.__name__: module for module in public_modules()}
    files = {ROOT / "jitgraph/_core/methods.pyi": methods_stub()}
    files |= {Path(modules[name].__file__ + "i"): module_stub(modules[name]) for name in DECLARED if name in modules}
    page = ROOT / "docs/api.md"
    return files | {page: reference(page.read_text(encoding="utf-8"), modules)}


def main() -> None:
    stale = {path: text for path, text in generated().items() if not path.exists() or path.read_text("utf-8") != text}
    if "--check" in sys.argv and stale:
        sys.exit(f"{', '.join(map(str, stale))}: out of date; run `make api`")
    for path, text in stale.items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
