"""A `try` whose handler catches what is raised under a tensor condition.

The condition is lifted out: the whole statement is traced once for each outcome, so that Python does the catching.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from jitgraph.ir.builder import Builder, context
from jitgraph.ir.graph import scalar
from jitgraph.ir.ops.cond import close_cond
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.arm import Arm, Variables
from jitgraph.jit._control.branch import branch
from jitgraph.jit._errors import refuse
from jitgraph.jit._trace.constructs import Route
from jitgraph.jit._trace.state import current

_MAX_LIFTED = 8


def lift_conditions(statement: Callable[[], None], variables: Variables, outcomes: Mapping[int, bool]) -> None:
    trace, route = current(), Route(outcomes)
    before = trace.aliases.copy_writes(), trace.handlers.handled
    probe = Arm(functools.partial(_follow, route, statement), variables)
    trace.aliases.writes, trace.handlers.handled = before
    if route.raising is None:
        return _follow(Route(outcomes), statement) if outcomes else statement()
    ordinal, test, length = route.raising
    del probe.builder.nodes[length:]
    if len(outcomes) >= _MAX_LIFTED or probe.acts_on_the_world():
        refuse("the conditions under which this `try` catches an exception cannot be computed ahead of it")
    (ahead,) = close_cond(scalar(True, BOOL), probe.builder, [test], Builder(), [scalar(False, BOOL)])
    sides = [functools.partial(lift_conditions, statement, variables, {**outcomes, ordinal: o}) for o in (True, False)]
    branch(ahead, sides[0], sides[1], variables)


def _follow(route: Route, statement: Callable[[], Any]) -> None:
    trace = current()
    outer, trace.handlers.route, route.builder = trace.handlers.route, route, context.builder
    try:
        statement()
    finally:
        trace.handlers.route = outer
