"""Calls and definitions. The callee is looked at when it is called, and rewritten then if it is Python code.

f(x, **options)        _jg.callee(f)(x, **_jg.mapping(options))
net.eval()             _jg.method(net, 'eval')()
super()                _jg.callee(super)(__class__, self)
"""

from __future__ import annotations

import ast

from jitgraph.jit._rewrite.base import Rewriter
from jitgraph.jit._rewrite.scope import bound_names, read_names
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._rewrite.syntax import at, constant, is_runtime, load, operator, runtime


class Calls(Rewriter):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("super"), [], []) if "__class__" in self.free and self.parameters:
                node.args = [at(node, load("__class__")), at(node, load(self.parameters[0]))]
            case ast.Call(ast.Name("sum" | "list" | "tuple" as name), [ast.GeneratorExp(item, clauses), *_]):
                if name not in self.locals:  # these take every item at once, and a list can grow in a staged loop
                    node.args[0] = at(node, ast.ListComp(item, clauses))
                    vars(node.args[0])["was_generator"] = True
                    if name == "sum" and not node.keywords:
                        return self._sum(node)
            case ast.Call(ast.Name("zip"), [ast.Starred(rows)], []):
                return operator("unzip", self.expression(node.func), self.expression(rows))
        function, node.func = node.func, constant(None)
        if is_runtime(function) or (isinstance(function, ast.Call) and is_runtime(function.func)):
            callee = function
        elif isinstance(function, ast.Attribute):
            callee = operator("method", self.expression(function.value), constant(function.attr))
        else:
            callee = operator("callee", self.expression(function))
        self.generic_visit(node)
        node.func = at(node, callee)
        for keyword in node.keywords:
            if keyword.arg is None:
                keyword.value = operator("mapping", keyword.value)
        return node

    def _sum(self, node: ast.Call) -> ast.expr:
        """Each item is added as soon as it is made, since making the next may change it."""
        function, (items, *start) = self.expression(node.func), map(self.expression, node.args)
        match items:
            case ast.Call(ast.Attribute(attr="collect"), [fill]):
                return operator("add_up", function, fill, *start)
        return ast.Call(operator("callee", function), [items, *start], [])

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
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt:
        own = bound_names(node.body)
        for statement in node.body:
            self._class_statement(statement, own)
        for keyword in node.keywords:
            keyword.value = operator("base_class", self.expression(keyword.value))
        node.bases = [self.expression(base) for base in node.bases]
        node.bases = [base if isinstance(base, ast.Starred) else operator("base_class", base) for base in node.bases]
        self._decorators(node)
        node.decorator_list.append(at(node, runtime("new_class")))
        return node

    def _class_statement(self, statement: ast.stmt, own: frozenset[str]) -> None:
        """What reads the class's own names runs as it is, and so must read nothing else."""

        def rewrite(node: ast.expr) -> ast.expr:
            names = read_names(node)
            if names.isdisjoint(own):
                return self.expression(node)
            if not names <= own | {"property", "staticmethod", "classmethod"}:
                raise Unconvertible("a class that it defines computes with its own attributes", statement.lineno)
            return node

        match statement:
            case ast.FunctionDef(args=arguments):
                arguments.defaults = list(map(rewrite, arguments.defaults))
                arguments.kw_defaults = [value and rewrite(value) for value in arguments.kw_defaults]
                statement.decorator_list = list(map(rewrite, statement.decorator_list))
            case ast.Assign([ast.Name()]) | ast.AnnAssign(ast.Name()):
                statement.value = statement.value and operator("class_value", rewrite(statement.value))
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                raise Unconvertible("a class that it defines has statements in its body", statement.lineno)
