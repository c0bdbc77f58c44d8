"""Which names a piece of a function binds and reads, and which are still needed after each statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

Names = frozenset[str]
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node under `roots`, without entering nested functions and classes."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))


def bound_by_statement(node: ast.AST) -> str | None:
    """The name that `node` binds other than as an assignment target."""
    match node:
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
        case ast.MatchMapping(rest=rest):
            return rest
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
    return None


def bound_names(roots: Iterable[ast.AST]) -> Names:
    names = set()
    for node in own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif name := bound_by_statement(node):
            names.add(name)
    return frozenset(names)


def read_names(*roots: ast.AST | None) -> Names:
    nodes = (node for root in roots if root for node in ast.walk(root))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store))


def shared_names(body: list[ast.stmt]) -> Names:
    """Names that closures or `:=` may read or write at a time that the syntax does not show."""
    names: set[str] = set()
    for node in own_nodes(body):
        if isinstance(node, (*DEFINITIONS, ast.Lambda, ast.GeneratorExp)):
            names.update(inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
        elif isinstance(node, ast.NamedExpr):
            names.add(node.target.id)
    return frozenset(names)


class Liveness:
    """For each `if`, loop and `try`, the variables that may be read afterwards."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self._always = shared_names(body)
        self._after_jump: Names = frozenset()  # only a generator keeps its `break` and `continue`
        self._block(body, frozenset())

    def _block(self, body: list[ast.stmt], live: Names) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live | self._always)
        return live

    def _statement(self, node: ast.stmt, live: Names) -> Names:
        match node:
            case ast.If(test, body, orelse):
                self.after[node] = live
                return read_names(test) | self._block(body, live) | self._block(orelse, live)
            case ast.While() | ast.For():
                return self._loop(node, live)
            case ast.Try() | ast.TryStar() | ast.With():
                self.after[node] = live
                # Control may leave these at any point, so nothing in them ends a variable's life.
                always, self._always = self._always, self._always | live | self._read_on_exit(node)
                entry = self._always
                for block in blocks(node):
                    entry |= self._block(block, self._always)
                self._always = always
                return entry
            case ast.Break() | ast.Continue():
                return live | self._after_jump
            case ast.AugAssign(ast.Name(name)):
                return live | read_names(node) | {name}
            case ast.FunctionDef(name):
                return live - {name} | read_names(node)
            case ast.Assign(targets):
                return live - bound_names(targets) | read_names(node)
        return live | read_names(node)

    def _read_on_exit(self, node: ast.stmt) -> Names:
        if isinstance(node, ast.With):
            return read_names(*node.items)
        assert isinstance(node, ast.Try | ast.TryStar)
        parts = [*node.handlers, *node.orelse, *node.finalbody]
        updated = (inner.target for inner in own_nodes(parts) if isinstance(inner, ast.AugAssign))
        return read_names(*parts) | bound_names(updated)

    def _loop(self, node: ast.While | ast.For, live: Names) -> Names:
        head = live | self._block(node.orelse, live) | {getattr(node, "stop_flag", "")}
        if isinstance(node, ast.While):
            head |= read_names(node.test)
        while True:
            outer, self._after_jump = self._after_jump, head
            entry, self._after_jump = self._block(node.body, head), outer
            if isinstance(node, ast.For):
                entry = entry - bound_names([node.target]) | read_names(node.target)
            if entry <= head:
                break
            head |= entry
        self.after[node] = head
        return head | read_names(node.iter) if isinstance(node, ast.For) else head


def blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    """The statement lists directly inside `node`."""
    if isinstance(node, DEFINITIONS):
        return []
    own = [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    return [block for block in own + [clause.body for clause in clauses] if block]
