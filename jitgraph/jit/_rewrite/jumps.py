"""Turn `return`, `break` and `continue` into flags, so that a block can become a function or a region.

for t in ts:                 _break1 = False
    if done(t):              for t in ts:            # stops once _break1 is set
        break                    if done(t):
    work(t)                          _break1 = True
else:                            else:
    finish()                         work(t)
                             if not _break1:
                                 finish()
"""

from __future__ import annotations

import ast
from dataclasses import dataclass

from jitgraph.jit._rewrite.scope import blocks, own_nodes
from jitgraph.jit._rewrite.source import Unconvertible
from jitgraph.jit._rewrite.syntax import assign, at, constant, load, runtime

RETURNED, RESULT = "_jg_returned", "_jg_result"
_MAX_FOLDED = 12  # each folded tail nests one region deeper


@dataclass(frozen=True)
class _Loop:
    stop: str
    skip: str


def lower_jumps(function: ast.FunctionDef) -> None:
    """Rewrite the body in place. Each loop that can be left early gets a `stop_flag` attribute."""
    body, lowering = function.body, _Lowering()
    if not any(ast.Return in escapes(statement) for statement in body if not isinstance(statement, ast.Return)):
        last = next((i for i, statement in enumerate(body) if isinstance(statement, ast.Return)), len(body))
        function.body = lowering.block(body[:last]) + body[last : last + 1]
        return
    end, lowering.returns = body[-1], True
    start = [at(function, assign(RETURNED, constant(False))), at(function, assign(RESULT, runtime("NOTHING")))]
    function.body = [*start, *lowering.block([*body, at(end, ast.Return(None))]), at(end, ast.Return(load(RESULT)))]


def escapes(node: ast.stmt) -> set[type]:
    """The kinds of jump that can leave `node`."""
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return {type(node)}
    if isinstance(node, ast.For | ast.While):
        return (_block_escapes(node.body) & {ast.Return}) | _block_escapes(node.orelse)
    return {kind for block in blocks(node) for kind in _block_escapes(block)}


def _block_escapes(body: list[ast.stmt]) -> set[type]:
    return {kind for statement in body for kind in escapes(statement)}


def _always_jumps(body: list[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise)
        or (isinstance(node, ast.If) and _always_jumps(node.body) and _always_jumps(node.orelse))
        for node in body
    )


def is_generator(function: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function.body))


class _Lowering:
    def __init__(self) -> None:
        self.loops: list[_Loop] = []
        self.count = 0
        self.returns = False

    def block(self, body: list[ast.stmt], folded: int = 0) -> list[ast.stmt]:
        lowered: list[ast.stmt] = []
        for index, node in enumerate(body):
            rest = body[index + 1 :]
            if not escapes(node):
                lowered += self.statement(node)
                continue
            if isinstance(node, ast.If) and folded < _MAX_FOLDED:
                # When one branch always jumps, the rest of the block belongs to the other, and needs no flag.
                if _always_jumps(node.body):
                    node.body, node.orelse = self.block(node.body), self.block(node.orelse + rest, folded + 1)
                    return [*lowered, node]
                if _always_jumps(node.orelse):
                    node.body, node.orelse = self.block(node.body + rest, folded + 1), self.block(node.orelse)
                    return [*lowered, node]
            if _always_jumps([node]):
                rest = []
            lowered += self.statement(node)
            while rest:
                end = next((i + 1 for i, later in enumerate(rest) if escapes(later)), len(rest))
                end = end if folded >= _MAX_FOLDED else len(rest)
                lowered.append(self.unless_jumped(node, self.block(rest[:end], folded + 1)))
                rest = rest[end:]
            break
        return lowered

    def unless_jumped(self, origin: ast.stmt, body: list[ast.stmt], flag: str | None = None) -> ast.stmt:
        flag = flag or (self.loops[-1].skip if self.loops else RETURNED)
        return at(origin, ast.If(load(flag), [at(origin, ast.Pass())], body))

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Return(value):
                flags = [RETURNED, *(flag for loop in self.loops for flag in (loop.stop, loop.skip))]
                return [at(node, assign(RESULT, value or constant(None))), *self.set_flags(node, flags, True)]
            case ast.Break():
                return self.set_flags(node, [self.loops[-1].stop, self.loops[-1].skip], True)
            case ast.Continue():
                return self.set_flags(node, [self.loops[-1].skip], True)
            case ast.For() | ast.While():
                return self.loop(node)
        jumps_over_else = False
        may_be_cancelled = bool(escapes(node)) and (isinstance(node, ast.With) or bool(getattr(node, "finalbody", ())))
        if isinstance(node, ast.Try | ast.TryStar):
            if _block_escapes(node.finalbody):
                raise Unconvertible("it jumps out of a `finally` block", node.lineno)
            jumps_over_else = bool(node.orelse and _block_escapes(node.body))
        for block in blocks(node):
            block[:] = self.block(block)
        if isinstance(node, ast.Try | ast.TryStar) and jumps_over_else:
            node.orelse = [self.unless_jumped(node, node.orelse)]
        return [self.cancelling_jumps(node) if may_be_cancelled else node]

    def cancelling_jumps(self, node: ast.stmt) -> ast.stmt:
        """An exception from `__exit__` or a `finally` block takes the place of the jump that was under way."""
        flags = [*[RETURNED] * self.returns, *(flag for loop in self.loops for flag in (loop.stop, loop.skip))]
        handler = at(node, ast.ExceptHandler(None, None, [*self.set_flags(node, flags, False), at(node, ast.Raise())]))
        statement = at(node, ast.Try([node], [handler], [], []))
        vars(statement)["only_resets_flags"] = True
        return statement

    def set_flags(self, origin: ast.stmt, flags: list[str], value: bool) -> list[ast.stmt]:
        return [at(origin, assign(flag, constant(value))) for flag in dict.fromkeys(flags)]

    def loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        self.count += 1
        kinds = _block_escapes(node.body)
        stop = f"_jg_break{self.count}"
        loop = _Loop(stop, f"_jg_continue{self.count}" if ast.Continue in kinds else stop)
        self.loops.append(loop)
        node.body = self.block(node.body)
        self.loops.pop()
        if ast.Continue in kinds:
            node.body[:0] = self.set_flags(node, [loop.skip], False)
        orelse, node.orelse = self.block(node.orelse), []
        if not kinds - {ast.Continue}:
            return [node, *orelse]
        node.stop_flag = stop  # type: ignore[union-attr]
        after = [self.unless_jumped(node, orelse, stop)] if orelse else []
        return [*self.set_flags(node, [stop], False), node, *after]
