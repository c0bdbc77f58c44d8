"""`while` and `for`. In a generator they stay Python loops, since `yield` cannot move into another function.

for t in range(n):         def _jg_body1(_jg_item):
    h = step(h, t)             nonlocal h, t
                               t = _jg_item
                               h = step(h, t)
                           _jg.for_(range(n), _jg_body1, None, lambda: (h, t), ('h',))
"""

from __future__ import annotations

import ast

from jitgraph.jit._rewrite.accesses import pattern
from jitgraph.jit._rewrite.branches import Branches
from jitgraph.jit._rewrite.syntax import at, constant, load, operator, thunk

_ITEM = "_jg_item"


def _stopped(node: ast.stmt) -> ast.expr:
    flag = getattr(node, "stop_flag", None)
    return thunk(load(flag)) if flag else constant(None)


class Loops(Branches):
    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        if self.is_generator:
            return [ast.While(self.python_condition(node.test), self.block(node.body), self.block(node.orelse))]
        variables, test = self.variables(node), thunk(self.condition(node.test))
        body = self.block_function(node, "body", node.body)
        return [body, ast.Expr(operator("while_", test, load(body.name), _stopped(node), *variables))]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        if self.is_generator:
            node.iter = operator("iterate", self.expression(node.iter), constant(pattern(node.target)))
            node.target = self.expression(node.target)
            node.body, node.orelse = self.block(node.body), self.block(node.orelse)
            return [node]
        variables, iterable = self.variables(node), self.expression(node.iter)
        bind = at(node, ast.Assign([node.target], at(node, load(_ITEM)), lineno=0))
        body = self.block_function(node, "body", [bind, *node.body], (_ITEM,))
        return [body, ast.Expr(operator("for_", iterable, load(body.name), _stopped(node), *variables))]

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.YieldFrom(operator("iterate", self.expression(node.value)))
