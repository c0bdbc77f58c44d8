"""Arguments at the edge of what a function takes, eagerly and compiled."""

import contextlib
import math

import numpy as np
import pytest

import jitgraph as jg

MODES = pytest.mark.parametrize("jit", [lambda f: f, jg.to_static(full_graph=True)], ids=["eager", "compiled"])
CASES = {
    "kthvalue of a 0-d tensor": (lambda x: x.kthvalue(1, keepdim=True).values, 2.0, 2.0),
    "the 0-norm counts NaN": (lambda x: x.norm(0), [math.nan, 1.0, 0.0], 2.0),
    "norm over an array of axes": (lambda x: x.norm(1, np.array([0, 1])), [[1.0, 2.0], [3.0, 4.0]], 6.0),
    "addmm with a beta of 0": (lambda x: jg.addmm(x * math.nan, x, x, beta=0.0), [[2.0]], [[4.0]]),
    "tensordot over an array of axes": (lambda x: jg.tensordot(x, x, np.array([1])), [[1.0, 2.0]], [[5.0]]),
    "isclose of large integers": (lambda x: jg.isclose(x, x + 1, 0.0, 0.0), [2**24], [False]),
    "clip to a tensor out of range": (lambda x: x.astype("uint8").clip(x - 9, x + 255), [2], [2]),
    "a complex mean": (lambda x: x.put_along_axis(jg.to_tensor([0]), 2, 0, "mean"), [1j], [1 + 0.5j]),
}


@MODES
@pytest.mark.parametrize("name", CASES)
def test_value(name, jit):
    function, given, wanted = CASES[name]
    assert jit(function)(jg.to_tensor(given)).tolist() == wanted


def test_tensordot_takes_a_tensor_of_axes():
    x = jg.to_tensor([[1.0, 2.0]])
    assert jg.tensordot(x, x, jg.to_tensor([[0], [0]])).tolist() == [[1, 2], [2, 4]]


@MODES
def test_take_cannot_clip_to_an_empty_tensor(jit):
    take = jit(lambda x, index: x.take(index, "clip"))
    assert take(jg.zeros([0]), jg.zeros([0], "int64")).shape == [0]
    with pytest.raises(IndexError, match="empty"):
        take(jg.zeros([0]), jg.to_tensor([0]))


@MODES
def test_an_error_reaches_a_generator_under_no_grad(jit):
    modes = []

    @contextlib.contextmanager
    @jg.no_grad()
    def forgiving():
        try:
            yield
        except KeyError:
            modes.append(jg.is_grad_enabled())

    def f(x):
        with forgiving():
            raise KeyError
        return x * 2

    assert not jit(f)(jg.to_tensor(1.0, stop_gradient=False)).stop_gradient
    assert modes == [False]


def test_a_generator_under_no_grad_is_closed_under_it():
    modes = []

    @jg.no_grad()
    def numbers():
        try:
            yield 1
        finally:
            modes.append(jg.is_grad_enabled())

    next(generator := numbers())
    generator.close()
    assert modes == [False] and jg.is_grad_enabled()
