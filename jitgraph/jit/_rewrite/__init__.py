"""The source rewrite: a function becomes one that calls run-time operators. It keeps its file name and line numbers.

`traced` routes every step through an operator, and `eager` only the calls.
"""

from __future__ import annotations
import __future__

import ast
import inspect
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType

from jitgraph.jit._errors import BLOCK_SUFFIX
from jitgraph.jit._rewrite.source import Unconvertible, find_definition, nested_codes, register_definition
from jitgraph.jit._rewrite.syntax import PART, RUNTIME, at, define, strip_annotations

__all__ = ["Unconvertible", "is_nested_in_rewritten", "rewritten", "rewritten_source"]

Transform = Callable[[ast.FunctionDef, CodeType], None]
"""Changes the definition of the code in place."""

_PLACEHOLDER = "<jitgraph run-time operators>"

# Keyed by identity: code objects from different files can compare equal.
_cache: dict[int, dict[Transform, CodeType]] = {}
_made_here: set[int] = set()


def rewritten(function: FunctionType, operators: ModuleType, transform: Transform) -> FunctionType:
    """`function` rewritten to use `operators`. It shares the original's globals, cells and defaults."""
    original = function.__code__
    if any(constant is operators for constant in original.co_consts):
        return function
    if id(original) not in _cache:
        _cache[id(original)] = {}
        weakref.finalize(original, _cache.pop, id(original), None)
    variants = _cache[id(original)]
    if transform not in variants:
        variants[transform] = _compile(_rewrite(function, transform), original, operators)
    code = variants[transform]
    closure = dict(zip(original.co_freevars, function.__closure__ or ()))
    shared = tuple(closure[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, shared)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def is_nested_in_rewritten(code: CodeType) -> bool:
    """Whether functions with this code are defined by rewritten code."""
    return id(code) in _made_here


def rewritten_source(function: FunctionType, transform: Transform) -> str:
    return ast.unparse(ast.fix_missing_locations(_rewrite(function, transform)))


def _rewrite(function: FunctionType, transform: Transform) -> ast.FunctionDef:
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unconvertible("it is a coroutine")
    trusted = id(code) in _made_here or function.__globals__.get("__name__", "").startswith("jitgraph.")
    node = find_definition(code, function.__globals__, verify=not trusted)
    node.decorator_list, node.args.defaults = [], []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    if hasattr(node, "type_params"):
        node.type_params = []
    strip_annotations(node)
    transform(node, code)
    return node


class _InlineRuntime(ast.NodeTransformer):
    """The operators become a constant of the code, so that no name is added to the user's globals."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_PLACEHOLDER) if node.id == RUNTIME else node


def _compile(node: ast.FunctionDef, original: CodeType, operators: ModuleType) -> CodeType:
    node.name = f"{RUNTIME}_function"
    factory = at(node, define("factory", original.co_freevars, [_InlineRuntime().visit(node)]))
    module = ast.fix_missing_locations(ast.Module([factory], []))
    flags = original.co_flags & __future__.annotations.compiler_flag  # for those of nested definitions
    try:
        compiled = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        raise Unconvertible(f"its rewritten form is not valid Python ({error.msg})", error.lineno or 0) from None
    parts = {inner.name: inner for inner in ast.walk(node) if isinstance(inner, ast.FunctionDef) and PART in inner.name}
    code = next(code for code in nested_codes(compiled) if code.co_name == node.name)
    code = _link(code, original, operators, parts)
    return code.replace(co_qualname=original.co_qualname, co_consts=(*code.co_consts, operators))


def _link(code: CodeType, original: CodeType, operators: ModuleType, parts: dict[str, ast.FunctionDef]) -> CodeType:
    def link(value: object) -> object:
        if isinstance(value, CodeType):
            return _link(value, original, operators, parts)
        return operators if isinstance(value, str) and value == _PLACEHOLDER else value

    is_ours, part = code.co_name.startswith(RUNTIME) or _PLACEHOLDER in code.co_consts, parts.get(code.co_name)
    code, outer = (
        code.replace(co_consts=tuple(map(link, code.co_consts))),
        original.co_qualname.removesuffix(BLOCK_SUFFIX),
    )
    if is_ours:
        code = code.replace(co_name=original.co_name, co_qualname=outer + BLOCK_SUFFIX)
    else:
        code = code.replace(co_qualname=f"{outer}.{code.co_qualname.rpartition(f'{RUNTIME}_')[2].partition('.')[2]}")
    if part:
        register_definition(code, part)
    if part or not is_ours:
        _made_here.add(id(code))
        weakref.finalize(code, _made_here.discard, id(code))
    return code
