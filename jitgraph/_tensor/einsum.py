"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import fresh, require_kind, to_values
from jitgraph._core.arithmetic import to_value
from jitgraph._core.tensor import Tensor, wrap
from jitgraph._tensor.diagonals import Diagonal
from jitgraph.ir import dims, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.types import NUMBERS, ShapeError, complex_dtype, replace_axis

api = Section("Products", "jitgraph")


Term = tuple[Value, list[int]]  # an operand, and a label for each of its axes
_SUBSCRIPTS = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


@api
def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Sum products as `equation` says, such as "bij,bjk->bik". `...` stands for other axes; sizes of 1 broadcast.

    The `operands` are the tensors, in the equation's order.

    >>> jitgraph.einsum("ii", jitgraph.eye(3)).item()
    3.0
    """
    given = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    values = [to_value(operand) for operand in given]
    if any(value.dtype.kind == "c" for value in values):
        given = [wrap(ops.cast(value, complex_dtype(*(other.dtype for other in values)))) for value in values]
    values = [require_kind(value, NUMBERS, "einsum") for value in to_values(given, "einsum")]
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    parts = inputs.split(",")
    if len(parts) != len(values) or not all(map(_SUBSCRIPTS.fullmatch, [*parts, output])):
        raise ValueError(f"einsum: {equation!r} is not an equation for {len(values)} operands")
    terms = [(value, _labels(part, value.rank - len(part.replace("...", "")))) for value, part in zip(values, parts)]
    for (value, labels), part in zip(terms, parts):
        if len(labels) != value.rank:
            raise ShapeError(f"einsum: the subscripts {part!r} do not fit {value.type}")
    counts = Counter(label for _, labels in terms for label in labels)
    if arrow:
        kept = _labels(output, sum(label < 0 for label in counts))
    else:
        kept = sorted(label for label, count in counts.items() if label < 0 or count == 1)
    if len(set(kept)) < len(kept) or not counts.keys() >= set(kept):
        raise ValueError(f"einsum: each output subscript in {equation!r} must appear once, and in an operand")
    return fresh(contract(terms, kept))


def _labels(subscripts: str, unnamed: int) -> list[int]:
    """Letters by their codes, and the axes of `...` by their distance from its end, as negative numbers."""
    before, dots, after = subscripts.partition("...")
    return [*map(ord, before), *(range(-unnamed, 0) if dots else ()), *map(ord, after)]


def contract(terms: list[Term], kept: list[int]) -> Value:
    """The product of `terms`, summed over every label but those `kept`, which name the result's axes."""
    first, *rest = map(_take_diagonals, terms)
    while rest:
        # The next operand is the one that shares most labels, which keeps outer products for last.
        second = rest.pop(max(range(len(rest)), key=lambda index: len({*rest[index][1]} & {*first[1]})))
        first = _multiply(first, second, {*kept, *(label for _, labels in rest for label in labels)})
    value, labels = _sum_except(first, set(kept))
    return ops.permute(value, map(labels.index, kept))


def _take_diagonals(term: Term) -> Term:
    value, labels = term
    while (label := next((label for label in labels if labels.count(label) > 1), None)) is not None:
        first, second, *_ = (axis for axis, other in enumerate(labels) if other == label)
        size = value.shape[first]
        square = ops.conform(value, replace_axis(value.shape, second, size), "einsum")
        value = Diagonal(value.rank, 0, first, second).read(square)
        labels = [*(other for axis, other in enumerate(labels) if axis not in (first, second)), label]
    return value, labels


def _sum_except(term: Term, needed: set[int]) -> Term:
    value, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return ops.reduce_sum(value, axes), [label for label in labels if label in needed]


def _multiply(first: Term, second: Term, needed: set[int]) -> Term:
    (a, left), (b, right) = _sum_except(first, {*needed, *second[1]}), _sum_except(second, {*needed, *first[1]})
    sizes: dict[int, Dim] = dict(zip([*left, *right], [*a.shape, *b.shape]))
    shared = [label for label in left if label in right]
    for label in shared:
        pair = a.shape[left.index(label)], b.shape[right.index(label)]
        if all(isinstance(size, int) for size in pair) and 1 not in pair and pair[0] != pair[1]:
            raise ShapeError(f"einsum: one subscript has the sizes {pair[0]} and {pair[1]} in {a.type} and {b.type}")
        sizes[label] = dims.broadcast(*pair)
    batch, inner = [label for label in shared if label in needed], [label for label in shared if label not in needed]
    rows, columns = ([label for label in labels if label not in shared] for labels in (left, right))

    def arrange(value: Value, labels: list[int], *groups: list[int]) -> Value:
        order = [label for group in (batch, *groups) for label in group]
        whole = ops.broadcast_to(ops.permute(value, map(labels.index, order)), [sizes[label] for label in order])
        return ops.reshape(
            whole, (*whole.shape[: len(batch)], *(dims.product(map(sizes.__getitem__, g)) for g in groups))
        )

    a, b = arrange(a, left, rows, inner), arrange(b, right, inner, columns)
    labels = [*batch, *rows, *columns]
    return ops.reshape(ops.matmul(a, b) if inner else a * b, [sizes[label] for label in labels]), labels
