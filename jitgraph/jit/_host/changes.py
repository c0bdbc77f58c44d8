"""What a function may change, as far as its source shows. A call counts as a change unless it is known to make none."""

from __future__ import annotations

import ast
import builtins
import types
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.jit._host.reach import is_users
from jitgraph.jit._rewrite.source import find_definition
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import effect_of, has_python_state, is_library, is_writer
from jitgraph.jit._trace.slots import get_attribute

_NEW_OBJECTS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.BinOp, ast.Constant)
_NEW_FROM = frozenset("array astype clone copy dict empty full list numpy ones set tolist zeros zeros_like".split())
_FAMILIAR = (np.ndarray, str, dict, list, float, Tensor)


class Change(NamedTuple):
    """An assignment to a variable that is not the function's own, or a change to an object by way of a variable."""

    name: str
    rebinds: bool = False


def is_local(function: types.FunctionType, name: str) -> bool:
    return name in function.__code__.co_varnames or name in function.__code__.co_cellvars


def changes(function: types.FunctionType, methods: Collection[str]) -> Iterator[Change]:
    """`methods` names those of the user's that it may call, whose own source is read as well."""
    nodes = list(ast.walk(find_definition(function.__code__, function.__globals__, verify=False)))
    fresh, packs = _fresh_names(nodes), _pack_names(nodes, function)
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield from (Change(name, rebinds=True) for name in node.names)
        for target in _changed_by(node, function, methods):
            is_item = False
            while isinstance(target, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
                is_item |= isinstance(target, ast.Subscript)
                target = target.func if isinstance(target, ast.Call) else target.value
            if isinstance(target, ast.Name) and (target.id not in fresh or (is_item and target.id in packs)):
                yield Change(target.id)


def _fresh_names(nodes: list[ast.AST]) -> set[str]:
    """The variables that only ever hold what the function has made."""
    made = {id(x) for node in nodes if isinstance(node, ast.Assign) and _is_new(node.value) for x in node.targets}
    made |= {id(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
    stores = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    given = {node.arg for node in nodes if isinstance(node, ast.arg)} | {x.id for x in stores if id(x) not in made}
    updated = {
        node.target.id for node in nodes if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)
    }
    assigned = {x.id for node in nodes if isinstance(node, ast.Assign) for x in node.targets if isinstance(x, ast.Name)}
    return {node.id for node in stores} - given - (updated - assigned)


def _pack_names(nodes: list[ast.AST], function: types.FunctionType) -> set[str]:
    """The variables that are given a new list or dict of things that may be old."""
    packed = (node for node in nodes if isinstance(node, ast.Assign) and _holds_old(node.value, function))
    return {target.id for node in packed for target in node.targets if isinstance(target, ast.Name)}


def _holds_old(node: ast.expr, function: types.FunctionType) -> bool:
    match node:
        case ast.List(items) | ast.Dict(values=items):
            return not all(map(_is_new, items))
        case ast.Call(ast.Name("dict" | "list"), args, keywords):
            return not all(map(_is_new, [*args, *(keyword.value for keyword in keywords)]))
        case ast.ListComp(item) | ast.DictComp(value=item):
            return not _is_new(item)
        case (
            ast.Call(ast.Attribute(_, "copy"), [original])
            | ast.Call(ast.Name("copy"), [original])
            | ast.Call(ast.Attribute(original, "copy"))
        ):
            return not isinstance(_resolve(original, function), np.ndarray | Tensor)
        case ast.BinOp(left, ast.Mult(), right):
            return any(isinstance(side, ast.List) and _holds_old(side, function) for side in (left, right))
        case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
            return any(
                isinstance(side, ast.List | ast.Dict) or isinstance(_resolve(side, function), list | dict)
                for side in (left, right)
            )
    return False


def _is_new(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name in _NEW_FROM
    return isinstance(node, _NEW_OBJECTS)


def _changed_by(node: ast.AST, function: types.FunctionType, methods: Collection[str]) -> list[ast.expr]:
    match node:
        case ast.Attribute(owner, ctx=ast.Store() | ast.Del()) | ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
            return [owner]
        case ast.AugAssign(ast.Name() as owner) | ast.keyword("out" | "output", owner):
            return [owner]
        case ast.Call(callee) if has_python_state(type(_resolve(callee, function))):  # such as a layer
            return [callee]
        case ast.Call(callee, args, keywords) if not _spares(callee, function, methods):
            return [callee, *args, *(keyword.value for keyword in keywords)]
    return []


def _spares(callee: ast.expr, function: types.FunctionType, methods: Collection[str]) -> bool:
    """Whether a call leaves its object and its arguments as they are, or is to code that is read by itself."""
    found = _resolve(callee, function)
    if found is UNBOUND:
        if not isinstance(callee, ast.Attribute):
            return False
        is_familiar = any(hasattr(kind, callee.attr) for kind in _FAMILIAR)
        return callee.attr in methods or (is_familiar and not is_writer(callee.attr))
    if is_library(found):
        return not is_writer(getattr(found, "__name__", "")) and getattr(found, "__name__", "") != "assign"
    return is_users(found) or found is super or effect_of(found).spares_arguments


def _resolve(node: ast.expr, function: types.FunctionType) -> object:
    """What a name that is not local, or a member of a module, stands for; else UNBOUND."""
    match node:
        case ast.Attribute(owner, name) if isinstance(module := _resolve(owner, function), types.ModuleType):
            return vars(module).get(name, UNBOUND)
        case ast.Name(name) if name in function.__code__.co_freevars:
            cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
            return get_attribute(cells[name], "cell_contents")
        case ast.Name(name) if not is_local(function, name):
            return function.__globals__.get(name, vars(builtins).get(name, UNBOUND))
    return UNBOUND
