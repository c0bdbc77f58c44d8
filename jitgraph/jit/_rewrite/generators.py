"""A generator as a plain function that runs the body of the loop which consumes it, so that tensors may steer it.

yield item        if _jg_yield(item): return
"""

from __future__ import annotations

import ast
from typing import Any

from jitgraph.jit._rewrite.jumps import is_generator
from jitgraph.jit._rewrite.scope import own_nodes
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._rewrite.syntax import at, load

CONSUMER = "_jg_yield"
"""The keyword parameter that takes each item, and tells whether the loop has been left."""


class _Yields(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        match node.value:
            case ast.Yield(item):
                return _hand_over(node, item or ast.Constant(None))
            case ast.YieldFrom(items):
                body = [_hand_over(node, load("_jg_yielded"))]
                return at(node, ast.For(ast.Name("_jg_yielded", ast.Store()), items, body, [], lineno=0))
        return node

    def _leave(self, node: Any) -> Any:
        return node

    visit_FunctionDef = visit_ClassDef = _leave


def _hand_over(origin: ast.stmt, item: ast.expr) -> ast.stmt:
    return at(origin, ast.If(ast.Call(load(CONSUMER), [item], []), [ast.Return(None)], []))


def push_items(function: ast.FunctionDef) -> None:
    if any(isinstance(node, ast.Try | ast.With) for node in own_nodes(function.body)):
        raise Unconvertible("its handlers would see the errors of the loop that consumes it")
    _Yields().generic_visit(function)
    if is_generator(function):
        raise Unconvertible("it uses the value of a `yield`")
    function.args.kwonlyargs.append(ast.arg(CONSUMER))
    function.args.kw_defaults.append(None)
    ast.fix_missing_locations(function)
