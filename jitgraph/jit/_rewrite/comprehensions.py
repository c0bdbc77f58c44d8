"""Comprehensions. Each becomes a loop that adds to its result, so its range and filters may be tensors.

[f(v) for v in vs]        _jg.collect(lambda _jg_add1: _jg.for_(vs, lambda _jg_item: [
                              _jg_add1(f(v)) for v in (_jg_item,)]))
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from jitgraph.jit._rewrite.accesses import pattern, unpacked
from jitgraph.jit._rewrite.branches import Branches
from jitgraph.jit._rewrite.scope import bound_names
from jitgraph.jit._rewrite.syntax import at, constant, load, operator, thunk

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_COLLECTORS = {ast.ListComp: "collect", ast.SetComp: "collect_set", ast.DictComp: "collect_dict"}


class Comprehensions(Branches):
    @contextmanager
    def _inside(self, node: _Comprehension) -> Iterator[ast.expr]:
        """Enter the comprehension's scope. Gives its first iterable, which is evaluated outside."""
        first, outer = self.expression(node.generators[0].iter), self.comprehension_variables
        self.comprehension_variables = outer | bound_names(clause.target for clause in node.generators)
        yield first
        self.comprehension_variables = outer

    def _in_python(self, node: _Comprehension) -> ast.expr:
        with self._inside(node) as first:
            for index, clause in enumerate(node.generators):
                iterable = self.expression(clause.iter) if index else first
                clause.iter = operator("iterate", iterable, constant(pattern(clause.target)))
                clause.ifs = [self.python_condition(test) for test in clause.ifs]
            if isinstance(node, ast.DictComp):
                node.key, node.value = operator("hashable", self.expression(node.key)), self.expression(node.value)
            else:
                item = self.expression(node.elt)
                node.elt = operator("hashable", item) if isinstance(node, ast.SetComp) else item
        return operator("new", node)

    visit_GeneratorExp = _in_python

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp) -> ast.expr:
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        listed = [clause.iter for clause in node.generators[1:] if isinstance(clause.iter, ast.List | ast.Tuple)]
        if any(isinstance(x, ast.Lambda | ast.GeneratorExp) for part in (*parts, *listed) for x in ast.walk(part)):
            # Closures must share one variable across iterations.
            return self._in_python(
                at(node, ast.GeneratorExp(parts[0], node.generators)) if hasattr(node, "was_generator") else node
            )
        add = self.fresh_name("add")
        with self._inside(node) as first:
            body: ast.expr = ast.Call(load(add), list(map(self.expression, parts)), [])
            for index, clause in reversed(list(enumerate(node.generators))):
                for test in reversed(clause.ifs):
                    body = operator("if_", self.condition(test), thunk(body))
                item = ast.Tuple([unpacked(clause.target, load("_jg_item"))], ast.Load())
                bound = ast.ListComp(body, [ast.comprehension(clause.target, item, [], 0)])
                body = operator("for_", self.expression(clause.iter) if index else first, thunk(bound, "_jg_item"))
        body = operator("generate", thunk(body)) if hasattr(node, "was_generator") else body
        return operator(_COLLECTORS[type(node)], thunk(body, add))

    visit_SetComp = visit_DictComp = visit_ListComp
