"""Small builders for the syntax that the rewrites emit."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any, TypeVar

from jitgraph.jit._rewrite.scope import own_nodes
from jitgraph.jit._rewrite.source import Unconvertible

RUNTIME = "_jg"
"""The name by which rewritten code reaches the run-time operators."""

PART = f"{RUNTIME}_part"
"""Starts the name of a function that holds some statements of one that has fallen back."""

_Node = TypeVar("_Node", bound=ast.AST)


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def constant(value: Any) -> ast.expr:
    return ast.Constant(value)


def constant_set(node: ast.expr) -> ast.expr | None:
    """For a set of literals, its members in the order of a loop over it, which depends on how Python compiles that."""
    try:
        is_literal = isinstance(node, ast.Set) and ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return constant(tuple(eval(f"[member for member in {ast.unparse(node)}]"))) if is_literal else None


def runtime(name: str) -> ast.expr:
    return ast.Attribute(load(RUNTIME), name, ast.Load())


def operator(name: str, *arguments: ast.expr) -> ast.expr:
    """A call of a run-time operator."""
    return ast.Call(runtime(name), list(arguments), [])


def assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def _parameters(names: Iterable[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(body: ast.expr, *parameters: str) -> ast.expr:
    for node in own_nodes([body]):
        if isinstance(node, ast.Yield | ast.YieldFrom):  # it would make a generator of the lambda
            raise Unconvertible("it yields inside a comprehension, a chained comparison or a message", node.lineno)
    return ast.Lambda(_parameters(parameters), body)


def cells(names: Iterable[str]) -> ast.expr:
    """A lambda that is never called: its closure hands the variables themselves to an operator."""
    return thunk(ast.Tuple([load(name) for name in sorted(names)], ast.Load()))


def define(name: str, parameters: Iterable[str], body: list[ast.stmt]) -> ast.FunctionDef:
    function = ast.parse("def f(): pass").body[0]  # its fields differ between Python versions
    assert isinstance(function, ast.FunctionDef)
    function.name, function.args, function.body = name, _parameters(parameters), body or [ast.Pass()]
    return function


def strip_annotations(function: ast.FunctionDef) -> None:
    """Annotations may name what exists only for a type checker."""
    function.returns = None
    for argument in ast.iter_child_nodes(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None


def declare_locals(names: Iterable[str]) -> list[ast.stmt]:
    """A bare annotation makes a variable local without binding it."""
    return [ast.AnnAssign(ast.Name(name, ast.Store()), load("object"), None, 1) for name in sorted(names)]


def is_runtime(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == RUNTIME


def at(origin: ast.AST, node: _Node) -> _Node:
    """Put `node` where `origin` starts, so that tracebacks and IR locations show the user's line."""
    ast.copy_location(node, origin)
    place: Any = node
    if place.end_lineno != place.lineno:
        place.end_lineno, place.end_col_offset = place.lineno, place.col_offset
    return node
