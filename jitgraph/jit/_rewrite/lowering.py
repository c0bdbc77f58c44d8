"""`import` and `match` as assignments and conditions, which the other rewrites then guard and stage.

from config import SCALE        SCALE = _jg.imported('config', 'SCALE', False)

match point:                    _jg_subject1 = point
    case (0, y): ...            if _jg.is_sequence(_jg_subject1) and len(_jg_subject1) == 2 and ...: ...
"""

from __future__ import annotations

import ast
import itertools

from jitgraph.jit._rewrite.syntax import assign, at, constant, constant_set, load, operator, runtime


def _builtin(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(operator("callee", runtime(name)), list(arguments), [])


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
    return ast.Compare(left, [op], [right])


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if len(tests) > 1 else tests[0] if tests else constant(True)


def _bind(name: str, value: ast.expr) -> ast.expr:
    """Holds unless `value` is UNBOUND, as for a missing key or attribute."""
    return _compare(ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.IsNot(), runtime("UNBOUND"))


class Lowering(ast.NodeTransformer):
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._captured: dict[str, str] = {}  # a pattern binds its names only once the whole of it has matched

    def _leave(self, node: ast.AST) -> ast.AST:
        return node

    visit_FunctionDef = visit_ClassDef = _leave

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        node.iter = constant_set(node.iter) or node.iter
        return self.generic_visit(node)

    visit_comprehension = visit_For

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        return [
            at(
                node,
                assign(alias.asname or alias.name.partition(".")[0], _imported(alias.name, None, not alias.asname)),
            )
            for alias in node.names
        ]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module = "." * node.level + (node.module or "")
        return [at(node, assign(x.asname or x.name, _imported(module, x.name, False))) for x in node.names]

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        subject = self._temporary()
        rest: list[ast.stmt] = []
        for case in reversed(node.cases):
            self._captured = {}
            tests = self._tests(case.pattern, subject)
            tests += [_bind(name, load(held)) for name, held in self._captured.items()]
            rest = [at(case.pattern, ast.If(_all([*tests, *filter(None, [case.guard])]), case.body, rest))]
        return [at(node, assign(subject, node.subject)), *rest]

    def _temporary(self) -> str:
        return f"_jg_subject{next(self._numbers)}"

    def _capture(self, name: str | None, value: ast.expr) -> list[ast.expr]:
        return [_bind(self._captured.setdefault(name, self._temporary()), value)] if name else []

    def _inside(self, pattern: ast.pattern, value: ast.expr) -> list[ast.expr]:
        held = self._temporary()
        return [_bind(held, value), *self._tests(pattern, held)]

    def _tests(self, pattern: ast.pattern, subject: str) -> list[ast.expr]:
        match pattern:
            case ast.MatchValue(value):
                return [_compare(load(subject), ast.Eq(), value)]
            case ast.MatchSingleton(singleton):
                return [_compare(load(subject), ast.Is(), constant(singleton))]
            case ast.MatchAs(inner, name):
                return [*(self._tests(inner, subject) if inner else ()), *self._capture(name, load(subject))]
            case ast.MatchOr(options):
                return [ast.BoolOp(ast.Or(), [_all(self._tests(option, subject)) for option in options])]
            case ast.MatchSequence(parts):
                return self._sequence(parts, subject)
            case ast.MatchMapping():
                return self._mapping(pattern, subject)
        assert isinstance(pattern, ast.MatchClass)
        tests = [_bind(kind := self._temporary(), pattern.cls), _builtin("isinstance", load(subject), load(kind))]
        for index, part in enumerate(pattern.patterns):
            place = constant(index), constant(len(pattern.patterns))
            tests += self._inside(part, operator("positional_field", load(subject), load(kind), *place))
        for name, part in zip(pattern.kwd_attrs, pattern.kwd_patterns):
            tests += self._inside(part, _builtin("getattr", load(subject), constant(name), runtime("UNBOUND")))
        return tests

    def _sequence(self, parts: list[ast.pattern], subject: str) -> list[ast.expr]:
        star = next((index for index, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
        relation, count = (ast.Eq(), len(parts)) if star is None else (ast.GtE(), len(parts) - 1)
        tests = [
            operator("is_sequence", load(subject)),
            _compare(_builtin("len", load(subject)), relation, constant(count)),
        ]
        for index, part in enumerate(parts):
            if isinstance(part, ast.MatchStar):
                bounds = ast.Slice(constant(index), constant(index - count or None))
                tests += self._capture(part.name, ast.Subscript(_builtin("list", load(subject)), bounds, ast.Load()))
            else:
                place = index if star is None or index < star else index - len(parts)
                tests += self._inside(part, ast.Subscript(load(subject), constant(place), ast.Load()))
        return tests

    def _mapping(self, pattern: ast.MatchMapping, subject: str) -> list[ast.expr]:
        tests, keys = [operator("is_mapping", load(subject))], []
        for key, part in zip(pattern.keys, pattern.patterns):
            keys.append(self._temporary())
            lookup = ast.Call(ast.Attribute(load(subject), "get", ast.Load()), [load(keys[-1]), runtime("UNBOUND")], [])
            tests += [_bind(keys[-1], key), *self._inside(part, lookup)]
        return tests + self._capture(pattern.rest, operator("other_entries", load(subject), *map(load, keys)))


def _imported(module: str, name: str | None, binds_package: bool) -> ast.expr:
    return operator("imported", constant(module), constant(name), constant(binds_package))
