"""Arithmetic, comparisons, displays and f-strings: the places where Python looks inside a value.

a + b              _jg.binary('add', a, b)
0 < x <= 1         _jg.compare(0, ('lt', 'le'), lambda: x, lambda: 1)
"""

from __future__ import annotations

import ast

from jitgraph.jit._rewrite.base import Rewriter
from jitgraph.jit._rewrite.syntax import constant, constant_set, operator, thunk

BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.BitAnd: "and",
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not"}
COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


class Operators(Rewriter):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        name = constant(BINARY[type(node.op)])
        return operator("binary", name, self.expression(node.left), self.expression(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.operand, ast.Constant):
            return node
        return operator("unary", constant(_UNARY[type(node.op)]), self.expression(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        names = tuple(COMPARISONS[type(op)] for op in node.ops)
        left, rest = self.expression(node.left), [self.expression(operand) for operand in node.comparators]
        if len(names) == 1:
            return operator("binary", constant(names[0]), left, rest[0])
        return operator("compare", left, constant(names), *map(thunk, rest))

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        value = self.expression(node.value)
        return ast.Starred(operator("iterate", value) if isinstance(node.ctx, ast.Load) else value, node.ctx)

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        return operator("new", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Set(self, node: ast.Set) -> ast.expr:
        if constant_set(node):
            return operator("new", node)
        items = [self.expression(item) for item in node.elts]
        members = operator("hashable", ast.Tuple(items, ast.Load()))
        node.elts = [ast.Starred(members, ast.Load())]
        return operator("new", node)

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        values = [self.expression(value) for value in node.values]
        node.values = [value if key else operator("mapping", value) for key, value in zip(node.keys, values)]
        node.keys = [key and operator("hashable", self.expression(key)) for key in node.keys]
        return operator("new", node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return operator("join_text", *map(self.expression, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        conversion = constant(chr(node.conversion) if node.conversion > 0 else "")
        spec = self.expression(node.format_spec) if node.format_spec else constant("")
        return operator("format_value", self.expression(node.value), conversion, spec)
