"""Layers and their functions, with sizes that only a run knows and with the user's own cells."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle
from jitgraph import nn
from jitgraph.nn import functional as F
from jitgraph.static import InputSpec

# Sizes that only a run knows


@case
def open_bias_of_one_element_serves_every_channel(jit):
    image, weight = tensor(array(1, 2, 4, 4)), tensor(array(2, 2, 3, 3, seed=1))
    g = jit(lambda bias: F.conv2d(image, weight, bias), input_spec=[InputSpec([None])])
    return probe(g, [array(2)], [array(1)], [array(2, seed=1)])


@case
def resizing_to_the_same_open_size_keeps_infinities(jit):
    def f(x):
        smooth = [F.interpolate(x, [2, 4], mode=mode) for mode in ("bilinear", "bicubic", "area")]
        return *smooth, F.interpolate(x, [2, 4], mode="bilinear", antialias=True)

    g, masked = jit(f, input_spec=[InputSpec([1, 1, None, None])]), array(1, 1, 2, 4)
    masked[0, 0, 1, 1] = -math.inf
    return g(tensor(masked)), probe(g, [array(1, 1, 2, 4)], [array(1, 1, 2, 7)], [array(1, 1, 1, 3)])


@case
def run_time_length_of_minus_one_is_left_to_the_data(jit):
    g = jit(lambda ids, count: (F.one_hot(ids, count), F.sequence_mask(ids, count)))
    return [g(tensor([0, 3, 1]), tensor(count)) for count in (4, 5, -1, 6)]


@case(refused=True)
def condition_chooses_the_kind_of_cache(jit):
    attention = fixed(nn.MultiHeadAttention(4, 2))

    def f(x):
        cache = attention.gen_cache(x, x, attention.StaticCache) if x.sum() > 0 else attention.gen_cache(x)
        y, cache = attention(x, cache=cache)
        return y, cache.k

    g, x = jit(f), tensor(array(2, 3, 4))
    return g(x), g(-x)


# The user's own cells


class Totals(NamedTuple):
    sum: object
    count: object


class NamedCell(nn.RNNCellBase):
    state_shape = Totals((1,), (1,))

    def forward(self, x, state):
        return Totals(state.sum + x, state.count + 1), Totals(state.sum + x, state.count + 1)


class KeyedCell(nn.RNNCellBase):
    @property
    def state_shape(self):
        return {"sum": (1,)}

    def forward(self, x, state):
        return {"before": state["sum"]}, {"sum": state["sum"] + x}


class SummingCell(nn.RNNCellBase):
    state_shape = (1,)

    def forward(self, x, total):
        return total + x, total + x


def rows(*numbers):
    return np.array(numbers, "float32")[..., None]


STEPS = rows([1, 2, 3], [4, 5, 6])


@case(expect=lambda: [rows([1, 2, 3], [1, 2, 2]), rows(6, 4), rows(3, 1)])
def cell_keeps_its_named_tuples(jit):
    outputs, last = jit(nn.RNN(NamedCell()))(tensor(STEPS), None, tensor([3, 1]))
    return [outputs.count, last.sum, last.count]


@case(expect=lambda: [rows([5, 3, 0], [0, 0, 0]), rows(6, 4)])
def cell_keeps_its_dicts(jit):
    outputs, last = jit(nn.RNN(KeyedCell(), is_reverse=True))(tensor(STEPS), None, tensor([3, 1]))
    return [outputs["before"], last["sum"]]


@case(expect=lambda: [rows(6, 4), rows(3, 9), rows(0, 15)])
def cell_takes_lengths_as_a_list(jit):
    layer = jit(nn.RNN(SummingCell()))
    return [layer(tensor(STEPS), None, lengths)[1] for lengths in ([3, 1], [2, 2], [0, 3])]


@case
def cell_needs_a_time_step(jit):
    layer = jit(nn.RNN(SummingCell()), input_spec=[InputSpec([None, None, 1])])
    with pytest.raises(ValueError, match="at least one time step"):
        layer(paddle.zeros([2, 0, 1]))
    return layer(tensor(STEPS))
