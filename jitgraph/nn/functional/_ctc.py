"""Connectionist temporal classification."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from jitgraph._api import Section
from jitgraph._arguments import FloatTensor, IntegerTensor, Reduction, flat, require_rank
from jitgraph._core.arithmetic import number_as
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import composites, ops
from jitgraph.ir.dims import Dim
from jitgraph.ir.graph import Value
from jitgraph.ir.ops.along_axis import take_along
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.types import FLOAT32, FLOAT64, INT64
from jitgraph.nn.functional._losses import reduced

api = Section("Losses", "jitgraph.nn.functional")

_IMPOSSIBLE = -1e30  # finite, so that impossible paths have gradients of 0 rather than NaN


def _log_sum(terms: Sequence[Value]) -> Value:
    peak = ops.stop_gradient(functools.reduce(ops.maximum, terms))
    return peak + ops.log(functools.reduce(ops.add, [ops.exp(term - peak) for term in terms]))


def _lengths(given: Tensor, batch: Dim, most: Dim, what: str) -> Value:
    """The lengths as a column, checked to be from 0 to `most`."""
    lengths = ops.cast(ops.conform(value_of(given), [batch], f"the {what} of ctc_loss"), INT64)
    fits = ops.reduce_all((lengths >= 0) & (lengths <= ops.dim_value(most)))
    ops.check(fits, ValueError, f"ctc_loss: {what} must be from 0 to {{0}}", most)
    return ops.unsqueeze(lengths, 1)


def _log_likelihoods(scores: Value, states: Value, steps: Value, ends: Value) -> Value:
    """The forward algorithm. `states` are the labels with blanks around them, and `ends` is the last of those."""
    time, batch, _ = scores.shape
    count, impossible = states.shape[1], ops.like(scores, _IMPOSSIBLE)
    places = ops.Iota(count)()
    may_skip = ops.not_equal(states, ops.Gather(1)(states, places - 2)) & (places >= 2)
    emitted = ops.maximum(take_along(scores, ops.broadcast_to(states, (time, batch, count)), 2), impossible)

    def advance(index: Value, carries: Sequence[Value], rows: Sequence[Value]) -> Sequence[Value]:
        (paths,) = carries
        moves = [
            ops.where(may, ops.Gather(1)(paths, places - by), impossible)
            for by, may in ((1, places >= 1), (2, may_skip))
        ]
        return [ops.where(index < steps, _log_sum([paths, *moves]) + rows[0], paths)]

    # Before the first step, every path is about to enter the first blank or the first label.
    start = ops.broadcast_to(ops.mask(places > 0, impossible), (batch, count))
    paths = loop(advance, [start], [emitted], time)[1]
    last_label = ops.where(ends > 0, take_along(paths, ops.maximum(ends - 1, ops.dim_value(0)), 1), impossible)
    return flat(_log_sum([take_along(paths, ends, 1), last_label]))


@api
def ctc_loss(
    log_probs: FloatTensor,
    labels: IntegerTensor,
    input_lengths: IntegerTensor,
    label_lengths: IntegerTensor,
    blank: int = 0,
    reduction: Reduction = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all the ways to spell `labels`, [batch, length], with repeats and the class `blank`.

    `log_probs`, [time, batch, classes], goes through a softmax. `input_lengths` and `label_lengths` say how much of
    each sample counts. The "mean" first divides each loss by the length of its label. `norm_by_times` divides only the
    gradient, by the length of the input. A label that cannot be spelled has the loss inf, or 0 with `zero_infinity`.
    """
    x, given = require_rank(value_of(log_probs), "ctc_loss", 3, 3), require_rank(value_of(labels), "ctc_loss", 2, 2)
    (time, batch, classes), longest = x.shape, given.shape[1]
    steps = _lengths(input_lengths, batch, time, "input_lengths")
    lengths = _lengths(label_lengths, batch, longest, "label_lengths")
    blanks = ops.checked_index(number_as(blank, INT64), classes, negative=False, error=ValueError, what="the blank")
    spelled = ops.cast(ops.conform(given, (batch, longest), "the labels of ctc_loss"), INT64)
    spelled = ops.where(ops.Iota(longest)() < lengths, spelled, blanks)
    spelled = ops.checked_index(spelled, classes, negative=False, error=ValueError, what="the label")
    places = ops.Iota(2 * longest + 1)()
    states = ops.where((places & 1) > 0, ops.Gather(1)(spelled, ops.floor_div(places, ops.dim_value(2))), blanks)
    scores = composites.log_softmax(x if x.dtype == FLOAT64 else ops.cast(x, FLOAT32), axis=2)
    loss = -_log_likelihoods(scores, states, steps, lengths * 2)
    loss = ops.cast(ops.where(loss > _IMPOSSIBLE / -2, ops.like(loss, 0 if zero_infinity else math.inf), loss), x.dtype)

    def per(counts: Value) -> Value:
        return loss / ops.cast(ops.maximum(flat(counts), ops.dim_value(1)), loss.dtype)

    if norm_by_times:
        loss = ops.overlay(per(steps), loss)
    return reduced(per(lengths) if reduction == "mean" else loss, reduction)
