"""The source rewrite: a function becomes one whose every step goes through a run-time operator.

On Python values the operators are plain Python, and note what was read and written. On tensors they open regions.
Rewritten code keeps the user's file name and line numbers.
"""

from __future__ import annotations

import ast
import inspect
import weakref
from types import CodeType, FunctionType, ModuleType
from typing import Any

from jitgraph.jit._errors import BLOCK_SUFFIX
from jitgraph.jit._rewrite.accesses import Accesses
from jitgraph.jit._rewrite.calls import Calls, CallsOnly, strip_annotations
from jitgraph.jit._rewrite.comprehensions import Comprehensions
from jitgraph.jit._rewrite.exceptions import Exceptions
from jitgraph.jit._rewrite.generators import CONSUMER, push_items
from jitgraph.jit._rewrite.jumps import is_generator, lower_jumps
from jitgraph.jit._rewrite.loops import Loops
from jitgraph.jit._rewrite.operators import Operators
from jitgraph.jit._rewrite.source import Unconvertible, find_definition, nested_codes
from jitgraph.jit._rewrite.syntax import RUNTIME, at, cells, define, load, operator
from jitgraph.jit._rewrite.variables import Variables

__all__ = ["CONSUMER", "Unconvertible", "is_nested_in_rewritten", "rewritten", "rewritten_source"]

_PLACEHOLDER = "<jitgraph run-time operators>"

# Keyed by identity: code objects from different files can compare equal.
_cache: dict[int, dict[tuple[ModuleType, bool], CodeType]] = {}
_made_here: set[int] = set()


class _Everything(Variables, Accesses, Operators, Calls, Loops, Comprehensions, Exceptions):
    pass


def rewritten(
    function: FunctionType, operators: ModuleType, *, calls_only: bool = False, pushing: bool = False
) -> FunctionType:
    """`function` rewritten to use `operators`. It shares the original's globals, cells and defaults.

    With `pushing`, a generator hands its items to the keyword argument that `CONSUMER` names.
    """
    original = function.__code__
    if operators in original.co_consts:
        return function
    if id(original) not in _cache:
        _cache[id(original)] = {}
        weakref.finalize(original, _cache.pop, id(original), None)
    variants = _cache[id(original)]
    if (operators, pushing) not in variants:
        variants[operators, pushing] = _compile(_rewrite(function, calls_only, pushing), original, operators)
    code = variants[operators, pushing]
    closure = dict(zip(original.co_freevars, function.__closure__ or ()))
    shared = tuple(closure[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, shared)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def is_nested_in_rewritten(code: CodeType) -> bool:
    """Whether functions with this code are defined by rewritten code."""
    return id(code) in _made_here


def rewritten_source(function: FunctionType) -> str:
    """The text of the rewritten function."""
    return ast.unparse(ast.fix_missing_locations(_rewrite(function, calls_only=False)))


def _rewrite(function: FunctionType, calls_only: bool, pushing: bool = False) -> ast.FunctionDef:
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
    if calls_only:
        CallsOnly().generic_visit(node)
        return node
    if pushing:
        push_items(node)
    if not is_generator(node):
        lower_jumps(node)
        ast.fix_missing_locations(node)
    rewriter = _Everything(node, code.co_freevars)
    prologue: list[ast.stmt] = [  # a bare annotation makes a variable local without binding it
        ast.AnnAssign(ast.Name(name, ast.Store()), load("object"), None, 1)
        for name in sorted(rewriter.locals - set(rewriter.parameters))
    ]
    if rewriter.shared:
        prologue.append(ast.Expr(operator("new_cells", cells(rewriter.shared))))
    if node.args.kwarg:
        prologue.append(ast.Expr(operator("new", load(node.args.kwarg.arg))))
    node.body = [at(node, statement) for statement in prologue] + rewriter.block(node.body)
    return node


class _InlineRuntime(ast.NodeTransformer):
    """The operators become a constant of the code, so that no name is added to the user's globals."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_PLACEHOLDER) if node.id == RUNTIME else node


def _compile(node: ast.FunctionDef, original: CodeType, operators: ModuleType) -> CodeType:
    node.name = f"{RUNTIME}_function"
    factory = at(node, define("factory", original.co_freevars, [_InlineRuntime().visit(node)]))
    module = ast.fix_missing_locations(ast.Module([factory], []))
    try:
        compiled = compile(module, original.co_filename, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Unconvertible(f"its rewritten form is not valid Python ({error.msg})") from None
    code = next(code for code in nested_codes(compiled) if code.co_name == node.name)
    code = _link(code, original, operators)
    return code.replace(co_qualname=original.co_qualname, co_consts=(*code.co_consts, operators))


def _link(code: CodeType, original: CodeType, operators: ModuleType) -> CodeType:
    def link(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _link(value, original, operators)
        return operators if isinstance(value, str) and value == _PLACEHOLDER else value

    is_ours = code.co_name.startswith(RUNTIME) or _PLACEHOLDER in code.co_consts
    code = code.replace(co_consts=tuple(map(link, code.co_consts)))
    if is_ours:
        return code.replace(co_name=original.co_name, co_qualname=original.co_qualname + BLOCK_SUFFIX)
    own_name = code.co_qualname.rpartition(f"{RUNTIME}_")[2].partition(".")[2]
    code = code.replace(co_qualname=f"{original.co_qualname}.{own_name}")
    _made_here.add(id(code))
    weakref.finalize(code, _made_here.discard, id(code))
    return code
