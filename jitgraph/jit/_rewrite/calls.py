"""Calls and definitions. The callee is looked at when it is called, and rewritten then if it is Python code.

f(x, **options)        _jg.callee(f)(x, **_jg.mapping(options))
super()                _jg.callee(super)(__class__, self)
"""

from __future__ import annotations

import ast
from typing import Any

from jitgraph.jit._rewrite.base import Rewriter
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._rewrite.syntax import at, load, operator, runtime


class Calls(Rewriter):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("super"), [], []) if "__class__" in self.free and self.parameters:
                node.args = [at(node, load("__class__")), at(node, load(self.parameters[0]))]
            case ast.Call(ast.Name("sum" | "list" | "tuple" as name), [ast.GeneratorExp(item, clauses), *_]):
                if name not in self.locals:  # these take every item at once, and a list can grow in a staged loop
                    node.args[0] = at(node, ast.ListComp(item, clauses))
            case ast.Call(ast.Name("zip"), [ast.Starred(rows)], []):
                return operator("unzip", self.expression(node.func), self.expression(rows))
        self.generic_visit(node)
        node.func = at(node, operator("callee", node.func))
        for keyword in node.keywords:
            if keyword.arg is None:
                keyword.value = operator("mapping", keyword.value)
        return node

    def _defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = [self.expression(value) for value in arguments.defaults]
        arguments.kw_defaults = [value and self.expression(value) for value in arguments.kw_defaults]

    def _decorators(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        node.decorator_list = [at(d, operator("callee", self.expression(d))) for d in node.decorator_list]

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self._defaults(node.args)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self._defaults(node.args)
        self._decorators(node)
        strip_annotations(node)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        # The body runs as it is, so it must read nothing that could change.
        for statement in node.body:
            value = getattr(statement, "value", None)
            simple = isinstance(statement, ast.FunctionDef | ast.Pass | ast.Expr | ast.Assign | ast.AnnAssign)
            if not simple or not (value is None or isinstance(value, ast.Constant)):
                raise Unconvertible(f"it defines the class `{node.name}`, whose body computes values")
        node.bases = [self.expression(base) for base in node.bases]
        self._decorators(node)
        node.decorator_list.append(at(node, runtime("new_class")))
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.stmt:
        raise Unconvertible("it defines a coroutine")


def strip_annotations(function: ast.FunctionDef) -> None:
    """Annotations may name what exists only for a type checker."""
    function.returns = None
    for argument in ast.iter_child_nodes(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None


class CallsOnly(ast.NodeTransformer):
    """The rewrite for a function that runs eagerly: only its callees are intercepted, so that they can compile."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = at(node, operator("callee", node.func))
        return node

    def _leave(self, node: Any) -> Any:
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        strip_annotations(node)
        return node

    visit_Lambda = visit_ClassDef = visit_AsyncFunctionDef = _leave
