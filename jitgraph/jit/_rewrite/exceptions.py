"""`assert`, `raise`, `try` and `with`.

assert ok, "why"        _jg.assert_(ok, lambda: "why")
try: body               def _jg_try1():
except E: ...               try:
                                with _jg.Attempt(lambda: E): body
                            except E: ...
                        _jg.try_(_jg_try1, ...)
"""

from __future__ import annotations

import ast

from jitgraph.jit._rewrite.accesses import pattern
from jitgraph.jit._rewrite.branches import Branches
from jitgraph.jit._rewrite.jumps import escapes
from jitgraph.jit._rewrite.scope import read_names
from jitgraph.jit._rewrite.syntax import at, constant, load, operator, runtime, thunk


class Exceptions(Branches):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if not __debug__:
            return ast.Pass()
        message = thunk(self.expression(node.msg)) if node.msg else constant(None)
        return ast.Expr(operator("assert_", self.condition(node.test), message))

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        node.exc = node.exc and operator("raising", node.exc)
        return node

    def visit_Try(self, node: ast.Try | ast.TryStar) -> ast.stmt | list[ast.stmt]:
        if hasattr(node, "only_resets_flags"):
            return self.generic_visit(node)  # type: ignore[return-value]
        if node.handlers and not (self.is_generator or escapes(node) or hasattr(node, "is_block")):
            variables, vars(node)["is_block"] = self.variables(node), True
            function = self.block_function(node, "try", [node])
            return [function, ast.Expr(operator("try_", load(function.name), *variables))]
        readers = [
            (x, x.name) for x in node.handlers if x.name and x.name not in self.locals - self.shared - read_names(x)
        ]
        self.generic_visit(node)
        for handler, name in readers:
            handler.body.insert(0, at(handler, ast.Expr(operator("caught", load(name)))))
        caught = ast.Tuple([handler.type or load("BaseException") for handler in node.handlers], ast.Load())
        node.body = [at(node, ast.With([ast.withitem(operator("Attempt", thunk(caught)))], node.body))]
        if node.finalbody:
            node.finalbody = [at(node.finalbody[0], ast.With([ast.withitem(operator("Cleanup"))], node.finalbody))]
        if node.handlers and isinstance(node, ast.Try):  # what stops the trace is not the user's to catch
            node.handlers.insert(0, at(node, ast.ExceptHandler(runtime("Abort"), None, [at(node, ast.Raise())])))
        return node

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        for item in node.items:
            target = [constant(pattern(item.optional_vars))] if item.optional_vars else []
            item.context_expr = at(item.context_expr, operator("Managed", item.context_expr, *target))
        return node
