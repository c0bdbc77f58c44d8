"""Attributes, subscripts and assignment.

self.total += xs[0]        _jg.update(_jg.Attributes(self), 'total')('iadd', _jg.Items(xs)[0])
a, b = pair                a, b = _jg.unpack(pair, (None, None))
"""

from __future__ import annotations

import ast
from typing import Any

from jitgraph.jit._rewrite.base import Rewriter
from jitgraph.jit._rewrite.operators import BINARY
from jitgraph.jit._rewrite.syntax import RUNTIME, assign, constant, is_runtime, load, operator


def pattern(target: ast.expr) -> Any:
    """The nesting of an assignment target: None for a plain one, "*" for a starred one, else a tuple."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(pattern(part) for part in target.elts)
    return "*" if isinstance(target, ast.Starred) else None


def unpacked(target: ast.expr, value: ast.expr) -> ast.expr:
    shape = pattern(target)
    return value if shape is None else operator("unpack", value, constant(shape))


class Accesses(Rewriter):
    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if is_runtime(node):
            return node
        owner = self.expression(node.value)
        if isinstance(node.ctx, ast.Load):
            return operator("attribute", owner, constant(node.attr))
        return ast.Subscript(operator("Attributes", owner), constant(node.attr), node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return ast.Subscript(operator("Items", self.expression(node.value)), self.expression(node.slice), node.ctx)

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value = self.expression(node.value)
        statements = []
        if len(node.targets) > 1:
            name = self.fresh_name("value")
            statements.append(assign(name, value))
            value = load(name)
        for target in node.targets:
            labelled = value
            if isinstance(target, ast.Name) and not target.id.startswith(RUNTIME):
                labelled = operator("named", value, constant(target.id))
            labelled = unpacked(target, labelled)
            statements.append(ast.Assign([self.expression(target)], labelled, lineno=0))
        return statements

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value is None:
            return [ast.Pass()]
        return self.visit_Assign(ast.Assign([node.target], node.value, lineno=0))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name, value = constant("i" + BINARY[type(node.op)]), self.expression(node.value)
        target = self.expression(node.target)
        if isinstance(target, ast.Name):
            result = operator("binary", name, self.expression(ast.copy_location(load(target.id), target)), value)
            return assign(target.id, operator("named", result, constant(target.id)))
        assert isinstance(target, ast.Subscript)
        key = ast.Subscript(operator("Keys"), target.slice, ast.Load())
        return ast.Expr(ast.Call(operator("update", target.value, key), [name, value], []))
