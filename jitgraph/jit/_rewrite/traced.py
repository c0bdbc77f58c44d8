"""The rewrite for tracing. On Python values its operators are plain Python, and note what was read and written. On
tensors they open regions. Syntax that is not listed here is refused."""

from __future__ import annotations

import ast
from types import CodeType

from jitgraph.jit._rewrite.accesses import Accesses
from jitgraph.jit._rewrite.calls import Calls
from jitgraph.jit._rewrite.comprehensions import Comprehensions
from jitgraph.jit._rewrite.exceptions import Exceptions
from jitgraph.jit._rewrite.generators import push_items
from jitgraph.jit._rewrite.jumps import is_generator, lower_jumps
from jitgraph.jit._rewrite.loops import Loops
from jitgraph.jit._rewrite.lowering import Lowering
from jitgraph.jit._rewrite.operators import Operators
from jitgraph.jit._rewrite.scope import own_nodes
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._rewrite.syntax import at, cells, declare_locals, load, operator
from jitgraph.jit._rewrite.variables import Variables

_LISTED = frozenset(
    """
    AnnAssign Assert Assign AugAssign Break ClassDef Continue Delete Expr For FunctionDef Global If Import ImportFrom
    Match Nonlocal Pass Raise Return Try TryStar While With
    Attribute BinOp BoolOp Call Compare Constant Dict DictComp FormattedValue GeneratorExp IfExp JoinedStr Lambda List
    ListComp Name NamedExpr Set SetComp Slice Starred Subscript Tuple UnaryOp Yield YieldFrom
    MatchAs MatchClass MatchMapping MatchOr MatchSequence MatchSingleton MatchStar MatchValue
    """.split()
)


class _Everything(Variables, Accesses, Operators, Calls, Loops, Comprehensions, Exceptions):
    pass


def _require_listed(function: ast.FunctionDef) -> None:
    for node in own_nodes(function.body):
        if isinstance(node, ast.stmt | ast.expr | ast.pattern):
            is_unpacking = isinstance(getattr(node, "elt", None), ast.Starred) or (
                isinstance(node, ast.DictComp) and not isinstance(node.value, ast.expr)
            )
            if type(node).__name__ not in _LISTED or is_unpacking:
                raise Unconvertible(f"it uses syntax that is not modelled ({type(node).__name__})", node.lineno)


def for_tracing(node: ast.FunctionDef, code: CodeType) -> None:
    _require_listed(node)
    Lowering().generic_visit(node)
    if not is_generator(node):
        lower_jumps(node)
    ast.fix_missing_locations(node)
    rewriter = _Everything(node, code.co_freevars)
    prologue = declare_locals(rewriter.locals - set(rewriter.parameters))
    if rewriter.shared:
        prologue.append(ast.Expr(operator("new_cells", cells(rewriter.shared))))
    if node.args.kwarg:
        prologue.append(ast.Expr(operator("born", load(node.args.kwarg.arg))))
    node.body = [at(node, statement) for statement in prologue] + rewriter.block(node.body)


def for_pushing(node: ast.FunctionDef, code: CodeType) -> None:
    """A generator hands its items to the keyword argument that `CONSUMER` names."""
    push_items(node)
    for_tracing(node, code)
