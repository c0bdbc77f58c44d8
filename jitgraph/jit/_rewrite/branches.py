"""`if`, conditional expressions, `and` and `or`.

if x.sum() > 0:            def _jg_then1():
    y = x * 2                  nonlocal y
                               y = x * 2
                           _jg.if_(x.sum() > 0, _jg_then1, None, lambda: (y,), ('y',))
"""

from __future__ import annotations

import ast

from jitgraph.jit._rewrite.base import Rewriter
from jitgraph.jit._rewrite.jumps import escapes
from jitgraph.jit._rewrite.scope import own_nodes
from jitgraph.jit._rewrite.syntax import at, constant, load, operator, thunk


def _yields(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in own_nodes([node]))


class Branches(Rewriter):
    def condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters, so that `a and b` need not merge unlike values."""
        if isinstance(node, ast.BoolOp) and not (self.is_generator and _yields(node)):
            return at(node, self._short_circuit(node, [self.condition(value) for value in node.values]))
        return at(node, operator("truth", self.expression(node)))

    def python_condition(self, node: ast.expr) -> ast.expr:
        """A condition for control flow that stays in Python."""
        return operator("decide", self.condition(node))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        if self.is_generator and (_yields(node) or escapes(node)):
            return [ast.If(self.python_condition(node.test), self.block(node.body), self.block(node.orelse))]
        variables, test = self.variables(node), self.condition(node.test)
        functions = [self.block_function(node, "then", node.body)]
        if node.orelse:
            functions.append(self.block_function(node, "else", node.orelse))
        orelse = load(functions[1].name) if node.orelse else constant(None)
        return [*functions, ast.Expr(operator("if_", test, load(functions[0].name), orelse, *variables))]

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        if self.is_generator and _yields(node):
            return ast.IfExp(self.python_condition(node.test), self.expression(node.body), self.expression(node.orelse))
        branches = thunk(self.expression(node.body)), thunk(self.expression(node.orelse))
        return operator("choose", self.condition(node.test), *branches)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        if self.is_generator and _yields(node):
            return ast.BoolOp(node.op, [operator("use", self.expression(value)) for value in node.values])
        return self._short_circuit(node, [self.expression(value) for value in node.values])

    def _short_circuit(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        result = values[-1]
        for value in reversed(values[:-1]):
            result = operator("and_" if isinstance(node.op, ast.And) else "or_", value, thunk(result))
        return result
