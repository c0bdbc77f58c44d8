"""Programs that need Python at run time."""

import math
import statistics

import numpy as np
from jit.cases import array, case, fixed, probe

import jitgraph as paddle

nn = paddle.nn

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)


@case
def item_in_the_middle(jit):
    def f(x):
        y = paddle.tanh(x)
        top = y.max().item()
        return y * math.exp(top), y * len(f"{top:.2f}")

    return probe(jit(f), [POS], [NEG])


@case
def numpy_in_the_middle(jit):
    def f(x):
        y = x * x
        threshold = np.median(y.numpy())
        return y * paddle.to_tensor((y.numpy() > threshold).astype("float32"))

    return probe(jit(f), [POS], [MIX])


@case
def library_call_in_the_middle(jit):
    linear = fixed(nn.Linear(3, 3))

    def f(x):
        h = linear(x)
        return linear(h / statistics.pstdev(h.flatten().tolist()))

    return probe(jit(f), [POS], [MIX], params=linear.parameters())


@case
def tensor_value_as_a_dict_key(jit):
    experts = {0: paddle.sin, 1: paddle.exp, 2: paddle.tanh}

    def f(x):
        return experts[int(x.sum(axis=0).argmax())](x)

    return probe(jit(f), [POS], [-POS], [MIX])


@case(full_graph=False)
def recursion_on_tensor_values(jit):
    def reduce(x):
        if x.abs().max() < 0.5:
            return x
        return paddle.sin(reduce(x / 2)) * 2

    return probe(jit(reduce), [POS * 0.1], [POS * 4])
