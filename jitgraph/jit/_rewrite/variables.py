"""Variables. Globals and closure cells are read and written through operators, which guard and journal them.

y = x * SCALE        y = _jg.named(x * _jg.Globals()['SCALE'], 'y')
"""

from __future__ import annotations

import ast

from jitgraph.jit._rewrite.base import Rewriter
from jitgraph.jit._rewrite.syntax import RUNTIME, cells, constant, operator


class Variables(Rewriter):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id
        if name in self.comprehension_variables:
            return node
        if name in self.locals:
            return operator("defined", node) if name in self.merged and isinstance(node.ctx, ast.Load) else node
        if name.startswith(RUNTIME):
            return node
        owner = operator("Cell", cells([name])) if name in self.free else operator("Globals")
        return ast.Subscript(owner, constant(name), node.ctx)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        # The expression may end up in a lambda, where `:=` would bind a variable of that lambda.
        name = node.target.id
        owner = operator("Cell", cells([name])) if name in self.locals | self.free else operator("Globals")
        return operator("assign", owner, constant(name), self.expression(node.value))

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global
