"""Find the syntax tree of a code object, and make sure that it is the code that was loaded."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from jitgraph.jit._warnings import filtered

FunctionNode = ast.FunctionDef | ast.Lambda


class Unconvertible(Exception):
    """The function cannot be rewritten; the message says why."""

    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True)
class _Definition:
    node: FunctionNode
    class_name: str | None


class _SourceFile:
    """One file or notebook cell."""

    def __init__(self, filename: str, text: str) -> None:
        self.filename = filename
        with filtered("ignore"):  # Python gave them when it loaded the file
            self.tree = ast.parse(text.lstrip("\ufeff"), filename)

    def definitions(self, line: int) -> Iterator[_Definition]:
        """The functions that begin on this line."""
        pending: list[tuple[ast.AST, str | None]] = [(self.tree, None)]
        while pending:
            node, class_name = pending.pop()
            first = min(getattr(part, "lineno", 0) for part in [node, *getattr(node, "decorator_list", ())])
            if not first <= line <= (getattr(node, "end_lineno", None) or line):
                continue
            if isinstance(node, ast.ClassDef):
                class_name = node.name
            elif isinstance(node, ast.FunctionDef | ast.Lambda) and first == line:
                yield _Definition(node, class_name)
            pending.extend((child, class_name) for child in ast.iter_child_nodes(node))

    @functools.cached_property
    def codes(self) -> list[CodeType]:
        with filtered("ignore"):
            module = compile(self.tree, self.filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        return list(nested_codes(module))


_parse = functools.lru_cache(maxsize=64)(_SourceFile)
_registered: dict[int, ast.FunctionDef] = {}


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """`code` and every code object inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def register_definition(code: CodeType, node: ast.FunctionDef) -> None:
    """For code that stands in no file."""
    _registered[id(code)] = node
    weakref.finalize(code, _registered.pop, id(code), None)


def find_definition(code: CodeType, namespace: dict[str, Any], *, verify: bool) -> ast.FunctionDef:
    """A private copy of the definition of `code`, as a `def` with its private names mangled."""
    try:
        definition = (
            _Definition(_registered[id(code)], None) if id(code) in _registered else _locate(code, namespace, verify)
        )
    except Unconvertible:
        linecache.checkcache(_file_of(code, namespace))  # the module may have been edited and reloaded
        definition = _locate(code, namespace, verify)
    node = _copy(definition.node, (definition.class_name or "").lstrip("_"))
    if isinstance(node, ast.Lambda):
        body = ast.copy_location(ast.Return(node.body), node.body)
        function: Any = ast.parse("def _lambda(): pass").body[0]
        function.args, function.body = node.args, [body]
        node = ast.copy_location(function, node)
    assert isinstance(node, ast.FunctionDef)
    return node


def _file_of(code: CodeType, namespace: dict[str, Any]) -> str:
    """Only the globals name the file of a frozen module, or of a function that cloudpickle has sent to a worker."""
    is_unnamed = code.co_filename.startswith(("<frozen ", "<dynamic-code>"))
    return str(namespace.get("__file__", "")) if is_unnamed else code.co_filename


def _locate(code: CodeType, namespace: dict[str, Any], verify: bool) -> _Definition:
    text = "".join(linecache.getlines(_file_of(code, namespace), namespace))
    if not text:
        raise Unconvertible("its source is not available")
    changed = Unconvertible("its source file has changed since it was imported")
    try:
        file = _parse(code.co_filename, text)
        if verify and not any(_same_code(code, other) for other in file.codes):
            raise changed
    except SyntaxError:
        raise changed from None
    is_lambda = code.co_name == "<lambda>"
    found = [d for d in file.definitions(code.co_firstlineno) if isinstance(d.node, ast.Lambda) == is_lambda]
    if len(found) > 1:
        found = [d for d in found if _encloses(d.node, code)]
        found = sorted(found, key=lambda d: d.node.col_offset)[-1:]
    if not found:
        raise Unconvertible("its definition was not found in its source file")
    return found[0]


def _encloses(node: FunctionNode, code: CodeType) -> bool:
    """Whether the body of this lambda holds every instruction of `code`."""
    body: Any = node.body
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    if not spans:  # Python 3.12.1 gives a constant body no columns; any lambda with the same code will do
        fresh = next(c for c in nested_codes(compile(ast.unparse(node), "", "eval")) if c.co_name == "<lambda>")
        return fresh.co_varnames == code.co_varnames and _instructions(fresh) == _instructions(code)
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(start <= first and last <= end for first, last in spans)


def _same_code(loaded: CodeType, fresh: CodeType) -> bool:
    if (loaded.co_firstlineno, loaded.co_name) != (fresh.co_firstlineno, fresh.co_name):
        return False
    if loaded == fresh or any("@pytest_ar" in code.co_names for code in nested_codes(loaded)):
        return True  # pytest rewrites asserts, so its bytecode cannot be compared
    return _instructions(loaded) == _instructions(fresh)


def _instructions(code: CodeType) -> list[tuple[str, str]]:
    """The bytecode, without what depends on the rest of the module: a notebook compiles a statement at a time."""
    return [
        (step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), "" if step.opcode in dis.hasjrel else _operand(step.argval))
        for nested in nested_codes(code)
        for step in dis.get_instructions(nested)
        if step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP")
    ]


def _operand(value: object) -> str:
    return value.co_name if isinstance(value, CodeType) else repr(value)


_IDENTIFIERS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.alias: "asname"}
_IDENTIFIERS |= dict.fromkeys((ast.FunctionDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name")


def _copy(node: Any, class_name: str) -> Any:
    if isinstance(node, list):
        return [_copy(item, class_name) for item in node]
    if not isinstance(node, ast.AST):
        return node
    inner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else class_name
    fields = {name: _copy(value, inner if name == "body" else class_name) for name, value in ast.iter_fields(node)}
    field = _IDENTIFIERS.get(type(node))
    if field and class_name and (fields[field] or "").startswith("__") and not fields[field].endswith("__"):
        fields[field] = f"_{class_name}{fields[field]}"
    return ast.copy_location(type(node)(**fields), node)
