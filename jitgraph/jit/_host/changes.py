"""What a function may change, as far as its source shows. A call counts as a change unless it is known to make none."""

from __future__ import annotations

import ast
import builtins
import collections
import types
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.jit._host.reach import functions_among, is_users
from jitgraph.jit._rewrite.source import find_definition
from jitgraph.jit._trace.effects import effect_of, is_writer, outs_of
from jitgraph.jit._trace.journal import UNBOUND
from jitgraph.jit._trace.registry import MUTABLE_CONTAINERS, has_python_state, is_library
from jitgraph.jit._trace.slots import get_attribute

_DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_NEW_OBJECTS = (*_DISPLAYS, ast.BinOp, ast.Constant)
_NEW_FROM = frozenset("array astype clone copy dict empty full list numpy ones set tolist zeros zeros_like".split())
_FAMILIAR = (np.ndarray, str, dict, list, float, Tensor)


class Change(NamedTuple):
    """An assignment to a variable that is not the function's own, or a change to an object by way of a variable."""

    name: str
    rebinds: bool = False


def is_local(function: types.FunctionType, name: str) -> bool:
    return name in function.__code__.co_varnames or name in function.__code__.co_cellvars


class Surroundings:
    """What lent code can reach, which tells more about a name than its source does."""

    def __init__(self, reached: Collection[object], given: Collection[object] = ()) -> None:
        self.methods = {function.__name__ for function in functions_among(reached)}  # their source is read as well
        records = (x for x in reached if has_python_state(type(x)) and type(x).__dictoffset__)
        fields = {id(found): found for found in (object.__getattribute__(x, "__dict__") for x in records)}
        self.container_fields = {
            name for found in fields.values() for name, item in found.items() if isinstance(item, MUTABLE_CONTAINERS)
        }
        self.fields = {name for found in fields.values() for name in found}
        self.has_nested_containers = any(_holds_container(x) for x in reached if id(x) not in fields)
        self.is_given_nested_containers = any(map(_holds_container, given))


def _holds_container(value: object) -> bool:
    items = dict.values(value) if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(item, MUTABLE_CONTAINERS) for item in items)


def changes(function: types.FunctionType, around: Surroundings) -> Iterator[Change]:
    """A new object may be changed. What is inside it may be only if all of that is known to be new too."""
    nodes = list(ast.walk(find_definition(function.__code__, function.__globals__, verify=False)))
    fresh, arrays = _fresh_names(nodes), _argument_copies(nodes)
    wholly_fresh = fresh - _holders_of_old(nodes, function)
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield from (Change(name, rebinds=True) for name in node.names)
        match node:  # `c[k] += 1` replaces a number, and its store is a node of its own; but it changes a list
            case ast.AugAssign(ast.Subscript(ast.Name(name)), _, value) if not isinstance(value, _DISPLAYS):
                if not around.is_given_nested_containers and (name in arrays or not around.has_nested_containers):
                    continue
        for target in _changed_by(node, function, around):
            harmless = fresh if isinstance(target, ast.Name) else wholly_fresh
            yield from (Change(name) for name in _roots(target) if name not in harmless)


def _roots(node: ast.expr) -> list[str]:
    """The variables by way of which an expression may find an object."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.Starred(inner) | ast.NamedExpr(value=inner):
            return _roots(inner)
        case ast.Call(callee, args):
            return [name for part in (callee, *(() if _is_new(node) else args)) for name in _roots(part)]
        case ast.IfExp(_, first, second):
            return _roots(first) + _roots(second)
        case ast.BoolOp(_, parts) | ast.Tuple(parts):
            return [name for part in parts for name in _roots(part)]
    return []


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


def _holders_of_old(nodes: list[ast.AST], function: types.FunctionType) -> set[str]:
    """The variables that are given, or filled with, something that is not known to be new throughout."""
    given: list[tuple[ast.expr, ast.expr]] = []
    for node in nodes:
        match node:
            case ast.Assign(targets, value):
                given += [(target, value) for target in targets]
            case ast.AugAssign(target, _, ast.List() | ast.Dict() | ast.ListComp() | ast.DictComp() as value):
                given.append((target, value))
            case ast.Call(ast.Attribute(owner, name), args, keywords) if is_writer(name):
                given += [(owner, value) for value in (*args, *(keyword.value for keyword in keywords))]
    numeric = {
        name
        for target, value in given
        if isinstance(target, ast.Name) and _is_array(value, function)
        for name in _roots(target)
    }
    return {
        name
        for target, value in given
        for name in _roots(target)
        if not _is_wholly_new(value, function) and (isinstance(target, ast.Name) or name not in numeric)
    }


def _is_array(node: ast.expr, function: types.FunctionType) -> bool:
    """Whether it gives a new array, tensor or number, which takes a copy of whatever is written into it."""
    match node:
        case (
            ast.Call(ast.Attribute(_, "copy"), [original])
            | ast.Call(ast.Name("copy"), [original])
            | ast.Call(ast.Attribute(original, "copy"))
        ):
            return isinstance(_resolve(original, function), np.ndarray | Tensor)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return _is_new(node) and name not in ("dict", "list", "set", "tolist")
        case ast.BinOp(left, _, right):
            return not any(
                isinstance(side, _DISPLAYS) or isinstance(_resolve(side, function), list | dict)
                for side in (left, right)
            )
    return False


def _is_wholly_new(node: ast.expr, function: types.FunctionType) -> bool:
    match node:
        case ast.Constant() | ast.UnaryOp() | ast.Call(ast.Attribute(attr="tolist")):
            return True
        case ast.List(items) | ast.Dict(values=items):
            return all(_is_wholly_new(item, function) for item in items)
        case ast.Call(ast.Name("dict" | "list"), args, keywords):
            return all(_is_wholly_new(item, function) for item in (*args, *(keyword.value for keyword in keywords)))
        case (
            ast.ListComp(item)
            | ast.DictComp(value=item)
            | ast.BinOp(ast.List() as item, ast.Mult())
            | ast.BinOp(_, ast.Mult(), ast.List() as item)
        ):
            return _is_wholly_new(item, function)
    return _is_array(node, function)


def _is_new(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), _, keywords):
            flags = (keyword.value for keyword in keywords if keyword.arg == "copy")
            return name in _NEW_FROM and all(getattr(flag, "value", None) is True for flag in flags)
    return isinstance(node, _NEW_OBJECTS)


def _changed_by(node: ast.AST, function: types.FunctionType, around: Surroundings) -> list[ast.expr]:
    match node:
        case ast.Attribute(owner, ctx=ast.Store() | ast.Del()) | ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
            return [owner]
        case ast.Subscript(owner, key) if isinstance(table := _resolve(owner, function), collections.defaultdict):
            return [] if isinstance(key, ast.Constant) and dict.__contains__(table, key.value) else [owner]
        case ast.AugAssign(owner) | ast.keyword("out" | "output", owner):
            return [owner]
        case ast.Call(callee) if has_python_state(type(_resolve(callee, function))):  # such as a layer
            return [callee]
        case ast.Call(callee, args, keywords) if not _spares(callee, function, around):
            given = (*args, *(keyword.value for keyword in keywords))
            return [
                callee.value if isinstance(callee, ast.Attribute) else callee,
                *(_head(arg, function) for arg in given),
            ]
        case ast.Call(callee, args) if (found := _resolve(callee, function)) is not UNBOUND:
            return outs_of(found, tuple(args), {})
    return []


def _head(node: ast.expr, function: types.FunctionType) -> ast.expr:
    """What an argument stands for. The result of `np.sum(y)` or `y.sum()` is not something inside `y`."""
    match node:
        case ast.Call(callee) if _resolve(callee, function) is not UNBOUND:
            return callee
        case ast.Call(ast.Attribute(owner, name)) | ast.Attribute(owner, name) if hasattr(np.ndarray, name) or hasattr(
            Tensor, name
        ):
            return _head(owner, function)
    return node


def _argument_copies(nodes: list[ast.AST]) -> set[str]:
    """Variables such as `d` in `d = y.copy()`, where `y` is a parameter: the array that a solver passes."""
    parameters, found = {node.arg for node in nodes if isinstance(node, ast.arg)}, set[str]()
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name(original), "copy"), args)):
                if parameters.issuperset([root for arg in args for root in _roots(arg)] or [original]):
                    found.add(name)
    return found


def _is_users_object(node: ast.expr, function: types.FunctionType, around: Surroundings) -> bool:
    match node:
        case ast.Name("self") | ast.Call(ast.Name("super")):
            return True
        case ast.Attribute(_, name):
            return name in around.fields and name not in around.container_fields
    return has_python_state(type(_resolve(node, function)))


def _spares(callee: ast.expr, function: types.FunctionType, around: Surroundings) -> bool:
    """Whether a call leaves its object and its arguments as they are, or is to code that is read by itself."""
    found = _resolve(callee, function)
    if found is UNBOUND:
        if not isinstance(callee, ast.Attribute):
            return False
        name = callee.attr
        if is_writer(name) and any(hasattr(kind, name) for kind in MUTABLE_CONTAINERS):  # the user may have one too
            return name in around.methods and _is_users_object(callee.value, function, around)
        return name in around.methods or (any(hasattr(kind, name) for kind in _FAMILIAR) and not is_writer(name))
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
