"""What the rewrites of one function share: its scope, and the making of block functions."""

from __future__ import annotations

import ast
from typing import Any

from jitgraph.jit._rewrite import scope
from jitgraph.jit._rewrite.jumps import is_generator
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._rewrite.syntax import at, cells, constant, define


class Rewriter(ast.NodeTransformer):
    """Rewrites one function. Functions nested in it are left alone, and rewritten when they are called."""

    def __init__(self, function: ast.FunctionDef, free: tuple[str, ...]) -> None:
        nodes = list(scope.own_nodes(function.body))
        declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        if any(scope.bound_by_statement(node) in declared for node in nodes):
            raise Unconvertible("it defines a name that is declared global or nonlocal")
        self.parameters = [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
        self.locals = (scope.bound_names(function.body) - declared) | set(self.parameters)
        self.shared = scope.shared_names(function.body) & self.locals
        compound = [node for node in nodes if isinstance(node, ast.If | ast.For | ast.While | ast.Try | ast.TryStar)]
        self.merged = scope.bound_names(compound) | self.shared
        self.free = frozenset(free)
        self.comprehension_variables: frozenset[str] = frozenset()
        self.is_generator = is_generator(function)
        self.liveness = scope.Liveness(function.body)
        self._count = 0

    def expression(self, node: ast.expr) -> ast.expr:
        result: ast.expr = self.visit(node)
        return result

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        if result is not node and hasattr(node, "lineno"):
            for made in result if isinstance(result, list) else [result]:
                if not getattr(made, "lineno", 0):
                    at(node, made)
        return result

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        results = (self.visit(statement) for statement in body)
        return [node for result in results for node in (result if isinstance(result, list) else [result])]

    def fresh_name(self, role: str) -> str:
        self._count += 1
        return f"_jg_{role}{self._count}"

    def block_function(
        self, origin: ast.stmt, role: str, body: list[ast.stmt], parameters: tuple[str, ...] = ()
    ) -> ast.FunctionDef:
        """`body` as a function that works on the enclosing function's variables."""
        names = sorted(scope.bound_names(body) & self.locals)
        declaration: list[ast.stmt] = [ast.Nonlocal(names)] if names else []
        return at(origin, define(self.fresh_name(role), parameters, declaration + self.block(body)))

    def variables(self, node: ast.stmt) -> list[ast.expr]:
        """Two operator arguments: the variables that `node` assigns, and the names of those needed later."""
        names = scope.bound_names([node]) & self.locals
        return [cells(names), constant(tuple(sorted(names & self.liveness.after[node])))]
