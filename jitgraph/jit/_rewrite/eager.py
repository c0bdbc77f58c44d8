"""The rewrites for a function that runs eagerly.

When it has fallen back, the statements around the one that was refused become parts, which are compiled by themselves:

y = net(x)                  def _jg_part1():
report(y)   # refused           nonlocal y
return loss(y)                  y = net(x)
                            _jg.part(_jg_part1)()
                            _jg.callee(report)(y)
                            def _jg_part2(): return loss(y)
                            return _jg.part(_jg_part2)()
"""

from __future__ import annotations

import ast
import collections
import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from types import CodeType

from jitgraph.jit._rewrite import scope
from jitgraph.jit._rewrite.jumps import escapes, is_generator
from jitgraph.jit._rewrite.operators import BINARY, COMPARISONS
from jitgraph.jit._rewrite.syntax import (
    PART,
    RUNTIME,
    assign,
    at,
    constant,
    declare_locals,
    define,
    load,
    operator,
)

_SEE_THE_FRAME = frozenset({"locals", "vars", "eval", "exec", "dir", "breakpoint", "UnboundLocalError"})


class _Calls(ast.NodeTransformer):
    """Only callees are intercepted. Functions nested in this one are rewritten when they are called."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = at(node, operator("callee", node.func))
        return node

    def _leave(self, node: ast.AST) -> ast.AST:
        return node

    visit_FunctionDef = visit_Lambda = visit_ClassDef = visit_AsyncFunctionDef = _leave


class _Watched(_Calls):
    """And so is whatever else a callback may have done to an object."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Attribute):
            vars(node.func)["is_called"] = True
        return super().visit_Call(node)

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        """Its defaults are evaluated, and its decorators called, here."""
        assert isinstance(node, ast.FunctionDef | ast.Lambda)
        self.generic_visit(node.args)
        if isinstance(node, ast.Lambda):
            return at(node, operator("defined", node))
        node.decorator_list = [at(x, operator("callee", self.visit(x))) for x in node.decorator_list]
        node.decorator_list.append(at(node, ast.Attribute(load(RUNTIME), "defined", ast.Load())))
        return node

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        assert isinstance(node, ast.ClassDef)
        for method in node.body:
            if isinstance(method, ast.FunctionDef):
                self.visit(method)
        return node

    def _watch(self, node: ast.AST, field: str) -> ast.AST:
        self.generic_visit(node)
        if not hasattr(node, "is_called"):
            setattr(node, field, at(value := getattr(node, field), operator("watched", value)))
        return node

    def visit_Attribute(self, node: ast.AST) -> ast.AST:
        return self._watch(node, "value")

    def visit_For(self, node: ast.AST) -> ast.AST:
        return self._watch(node, "iter")

    def _tested(self, node: ast.expr) -> ast.expr:
        """`and` and `or` ask each operand for its truth, and only once."""
        if isinstance(node, ast.BoolOp):
            return at(node, ast.BoolOp(node.op, list(map(self._tested, node.values))))
        return at(node, operator("watched", self.visit(node)))

    def visit_If(self, node: ast.If | ast.IfExp | ast.While | ast.Assert) -> ast.AST:
        test, node.test = node.test, constant(None)
        self.generic_visit(node)
        node.test = self._tested(test)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return at(node, operator("unwatched", self._tested(node)))

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        tests, node.ifs = node.ifs, []
        self._watch(node, "iter")
        node.ifs = list(map(self._tested, tests))
        return node

    def visit_FormattedValue(self, node: ast.AST) -> ast.AST:
        return self._watch(node, "value")

    def visit_UnaryOp(self, node: ast.AST) -> ast.AST:
        return self._watch(node, "operand")

    def visit_withitem(self, node: ast.AST) -> ast.AST:
        return self._watch(node, "context_expr")

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        is_unpacked = len(node.targets) == 1 and isinstance(node.targets[0], ast.Tuple | ast.List)
        return self._watch(node, "value") if is_unpacked else self.generic_visit(node)

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        return self._watch(node, "value") if isinstance(node.ctx, ast.Load) else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return at(node, operator("binary", constant(BINARY[type(node.op)]), node.left, node.right))

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        target, steps = node.target, list[ast.stmt]()
        for field in ("value", "slice"):  # each is evaluated once
            if hasattr(target, field):
                steps.append(assign(f"_jg_{field}", getattr(target, field)))
                setattr(target, field, load(f"_jg_{field}"))
        old = copy.copy(target)
        old.ctx = ast.Load()
        steps.append(ast.Assign([target], operator("binary", constant("i" + BINARY[type(node.op)]), old, node.value)))
        return [at(node, step) for step in steps]

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        name = COMPARISONS[type(node.ops[0])]
        if len(node.ops) > 1 or name.startswith("is"):
            return node
        return at(node, operator("binary", constant(name), node.left, node.comparators[0]))

    visit_Lambda = visit_FunctionDef
    visit_Subscript = visit_Attribute
    visit_IfExp = visit_While = visit_Assert = visit_If


def for_rerunning(node: ast.FunctionDef, code: CodeType) -> None:
    _Watched().generic_visit(node)


@dataclass(frozen=True)
class Split:
    """`cuts` are the lines that were running when the function was refused. With None it is not split."""

    cuts: frozenset[int] | None

    def __call__(self, node: ast.FunctionDef, code: CodeType) -> None:
        if self.cuts is None or is_generator(node) or not _SEE_THE_FRAME.isdisjoint(scope.read_names(node)):
            _Calls().generic_visit(node)
        else:
            _Splitter(node, code, self.cuts).run()


class _Plain(ast.NodeTransformer):
    """Removes what cannot move into a nested function."""

    def __init__(self, first_parameter: str | None) -> None:
        self._self = first_parameter

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self._self and isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
            node.args = [at(node, load("__class__")), at(node, load(self._self))]
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return self.generic_visit(
            ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)
        )

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.copy_location(ast.Pass(), node)

    def _leave(self, node: ast.AST) -> ast.AST:
        return node

    visit_Nonlocal = visit_Global
    visit_FunctionDef = visit_ClassDef = visit_AsyncFunctionDef = _leave


def _mentions(roots: Iterable[ast.AST]) -> collections.Counter[str | None]:
    nodes = (node for root in roots for node in ast.walk(root))
    return collections.Counter(x.id if isinstance(x, ast.Name) else scope.bound_by_statement(x) for x in nodes)


class _Splitter:
    def __init__(self, function: ast.FunctionDef, code: CodeType, cuts: frozenset[int]) -> None:
        self._function, self._cuts, self._numbers = function, cuts, itertools.count(1)
        nodes = list(scope.own_nodes(function.body))
        self._globals = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        self._free = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
        self._parameters = [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
        _Plain(self._parameters[0] if self._parameters and "__class__" in code.co_freevars else None).generic_visit(
            function
        )
        self._mentions = _mentions(function.body)

    def run(self) -> None:
        function, body = self._function, self._function.body
        if not any(map(self._is_cut, body)):  # its results were refused, so each half is tried by itself
            self._cuts = frozenset({body[len(body) // 2].lineno})
        own = scope.bound_names(body) - self._globals - self._free - set(self._parameters)
        prologue = [*self._declarations(self._globals, self._free), *declare_locals(own)]
        function.body = [at(function, node) for node in prologue] + self._block(body, is_last=True, repeats=False)

    def _declarations(self, global_names: Iterable[str], free: Iterable[str]) -> list[ast.stmt]:
        declarations = ast.Global(sorted(global_names)), ast.Nonlocal(sorted(free))
        return [node for node in declarations if node.names]

    def _is_cut(self, node: ast.stmt) -> bool:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        return any(first <= line <= (node.end_lineno or first) for line in self._cuts)

    def _block(self, body: list[ast.stmt], is_last: bool, repeats: bool) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for is_cut, group in itertools.groupby(body, self._is_cut):
            nodes = list(group)
            ends = isinstance(nodes[-1], ast.Return) or (is_last and nodes[-1] is body[-1])
            if not is_cut and ends and all(escapes(node) <= {ast.Return} for node in nodes):
                result += self._part(nodes, repeats, returns=True)
                continue
            for is_eager, stretch in itertools.groupby(nodes, lambda node: is_cut or bool(escapes(node))):  # noqa: B023
                if is_eager:
                    result += [self._eager(node, repeats) for node in stretch]
                else:
                    result += self._part(list(stretch), repeats, returns=False)
        return result

    def _eager(self, node: ast.stmt, repeats: bool) -> ast.stmt:
        holders = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())] if scope.blocks(node) else []
        places = [(x, field) for x in holders for field in ("body", "orelse", "finalbody") if getattr(x, field, None)]
        bodies = [getattr(holder, field) for holder, field in places]
        for holder, field in places:
            setattr(holder, field, [])
        _Calls().visit(node)
        for (holder, field), body in zip(places, bodies):
            setattr(holder, field, self._block(body, False, repeats or isinstance(node, ast.For | ast.While)))
        return node

    def _part(self, body: list[ast.stmt], repeats: bool, returns: bool) -> list[ast.stmt]:
        if not any(isinstance(node, ast.Call | ast.BinOp | ast.AugAssign | ast.For) for node in scope.own_nodes(body)):
            return body
        bound, inside = scope.bound_names(body), _mentions(body)
        # A variable that nothing else mentions stays inside, so that the program need not give its value.
        shared = {x for x in bound if repeats or inside[x] < self._mentions[x] or x in (*self._free, *self._parameters)}
        declarations = self._declarations(self._globals & set(filter(None, inside)), shared - self._globals)
        part = define(f"{PART}{next(self._numbers)}", (), [*(at(body[0], node) for node in declarations), *body])
        call = ast.Call(operator("part", load(part.name)), [], [])
        return [at(body[0], part), at(body[0], ast.Return(call) if returns else ast.Expr(call))]
