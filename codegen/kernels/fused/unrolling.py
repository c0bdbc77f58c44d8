"""Spell out a very short loop, such as one over x, y and z, so that each step has its own values and sums.

A pairwise kernel then keeps all that it needs for a pair in registers, and makes one pass where it made several.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from math import prod

from jitgraph.codegen.kernels.fused.body import Body
from jitgraph.codegen.kernels.fused.nest import Nest
from jitgraph.codegen.schedule.expr import Apply, Expr, Literal, Load, Position, Reduce, Store, Within
from jitgraph.ir import ops
from jitgraph.ir.dims import Dim, estimate
from jitgraph.passes.machine import Machine

_LONGEST = 4
_MOST_TERMS = 400
_MOST_SHARING_TERMS = 24
_HOT_VECTORS = 4096
_COMBINE = {"sum": ops.add, "prod": ops.mul, "max": ops.maximum, "min": ops.minimum}


def unroll_short_loop(body: Body, machine: Machine) -> tuple[Body, list[tuple[int, Dim]]] | None:
    """If it pays, the new body, and for each of its pointers the old one and a further offset."""
    reductions = [term for term in body.terms if isinstance(term, Reduce)]
    sizes, lanes = list(map(estimate, body.sizes)), machine.lanes(4)
    if not reductions or any(term.dtype.itemsize < 4 for term in reductions):
        return None
    if max(sizes) < lanes or prod(sizes) < lanes**3:
        return None
    for axis in reversed(range(len(sizes))):
        is_innermost = any(term.strides and term.strides[axis] == 1 for term in body.terms)
        if isinstance(body.sizes[axis], int) and sizes[axis] <= _LONGEST and body.row <= {axis} and is_innermost:
            return _unrolled(body, axis, sizes[axis]) if len(body.terms) * sizes[axis] <= _MOST_TERMS else None
    return None


def share_loads(nest: Nest) -> tuple[Body, list[tuple[int, Dim]]] | None:
    """The same for a few steps of a longer loop, if a contraction then loads one of its operands once for them all."""
    body, vector = nest.body, nest.vector
    reduced = {body.reduced_axes(term) for term in body.terms if isinstance(term, Reduce)}
    is_hot = prod(map(estimate, body.sizes)) >= _HOT_VECTORS * nest.lanes
    if vector is None or body.row or len(reduced) != 1 or len(body.terms) > _MOST_SHARING_TERMS or not is_hot:
        return None
    inner = reduced.pop()
    if min(inner, default=0) < len(body.sizes) - len(inner) or any(isinstance(term, Store) for term in body.terms):
        return None
    loads = [
        term.strides
        for term in body.terms
        if isinstance(term, Load) and 0 not in (term.strides[vector], term.strides[-1])
    ]

    def saving(axis: int) -> int:
        return sum(1 if strides[vector] == 1 else 3 for strides in loads if strides[axis] == 0)

    for axis in sorted(set(range(len(body.sizes))) - inner - {vector}, key=saving, reverse=True):
        size = body.sizes[axis]
        if saving(axis) and isinstance(size, int) and size % _LONGEST == 0:
            return _unrolled(body.split(axis, _LONGEST), axis + 1, _LONGEST)
    return None


def _unrolled(body: Body, axis: int, length: int) -> tuple[Body, list[tuple[int, Dim]]]:
    terms: dict[Expr, int] = {}
    pointers: dict[tuple[int, Dim], int] = {}
    copies: list[list[int]] = []  # of each old term, for each step

    def add(term: Expr) -> int:
        return terms.setdefault(term, len(terms))

    def at_step(term: Expr, step: int) -> Expr:
        offset = step * term.strides[axis] if term.strides else 0
        if isinstance(term, Position | Within):
            term = replace(term, start=term.start + offset)
        return replace(
            term,
            operands=tuple(copies[index][step] for index in term.operands),
            pointer=None if term.pointer is None else pointers.setdefault((term.pointer, offset), len(pointers)),
            strides=term.strides[:axis] + term.strides[axis + 1 :],
            per_row=False,
        )

    for term in body.terms:
        if not (isinstance(term, Reduce) and axis in body.reduced_axes(term)):
            copies.append([add(at_step(term, step)) for step in range(length)])
            continue
        combined = functools.partial(Apply, term.dtype, _COMBINE[term.kind])
        total = functools.reduce(lambda a, b: add(combined(operands=(a, b))), copies[term.operands[0]])  # noqa: B023
        rest = replace(at_step(term, 0), operands=(total,))
        if 0 in rest.strides:
            total = add(rest)
        else:
            if term.kind == "sum":  # a sum starts from zero, so it is never -0.0
                total = add(combined(operands=(total, add(Literal(term.dtype, bytes(term.dtype.itemsize))))))
            if rest.pointer is not None:
                add(Store(term.dtype, operands=(total,), pointer=rest.pointer, strides=rest.strides))
        copies.append([total] * length)
    return Body(body.sizes[:axis] + body.sizes[axis + 1 :], frozenset(), tuple(terms)), list(pointers)
