"""Tensors with NumPy, DLPack, pickle, copy and print."""

import copy
import pickle

import numpy as np
import pytest

import jitgraph as jg
from jitgraph._tensor import interchange

GRID = np.arange(6, dtype="float32").reshape(2, 3)


def test_numpy_functions_take_tensors():
    x = jg.to_tensor(GRID)
    for function in np.mean, np.std, np.sin, np.transpose, np.linalg.norm, lambda a: np.concatenate([a, a]):
        result = function(x)
        assert type(result) is type(function(GRID))
        np.testing.assert_array_equal(result, function(GRID))
    np.reshape(x, -1)[0] = 9
    assert x[0, 0] == 0
    assert np.asarray(x, "int32").dtype == "int32" and not np.asarray(x, copy=False).flags.writeable


def test_a_numpy_reduction_does_not_drop_a_gradient():
    x = jg.to_tensor(GRID, stop_gradient=False)
    np.sum(x * 2).backward()
    assert x.grad.tolist() == [[2] * 3] * 2


def test_dlpack_both_ways():
    x = jg.to_tensor(GRID).T
    np.testing.assert_array_equal(np.from_dlpack(x), GRID.T)
    array = GRID.copy()
    imported = [jg.from_dlpack(source) for source in (array, jg.to_dlpack(jg.to_tensor(array)), jg.to_tensor(array))]
    array[0, 0] = 9
    assert [tensor.tolist() for tensor in imported] == [GRID.tolist()] * 3
    with pytest.raises(BufferError, match="must copy"):
        jg.from_dlpack(array, copy=False)
    with pytest.raises(BufferError, match="must copy"):
        x.__dlpack__(copy=False, max_version=(1, 0))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_is_an_independent_leaf(duplicate):
    weight = jg.create_parameter([2, 3], "float64", attr=jg.ParamAttr(learning_rate=0.5))
    weight.register_hook(lambda grad: grad * 100)
    for source in weight, (weight * 2)[0]:
        source.note = "kept"
        twin = duplicate(source)
        assert (type(twin), twin.tolist(), twin.note, twin.is_leaf) == (type(source), source.tolist(), "kept", True)
        twin.sum().backward()
        assert twin.grad.max() == 1 and weight.grad is None
        twin.set_value(twin + 1)
        assert twin.tolist() != source.tolist()
    assert duplicate(weight).optimize_attr == {"learning_rate": 0.5}


def test_deepcopy_keeps_sharing_and_renames():
    weight = jg.create_parameter([1], "float32")
    first, second = copy.deepcopy([weight, weight])
    assert first is second and first.name != weight.name


def test_repr(monkeypatch):
    x = jg.to_tensor([[0.12345, 1], [2, 3]])
    head = "Tensor(shape=[2, 2], dtype=float32, place=Place(cpu), stop_gradient=True,\n"
    assert repr(x) == head + "       [[0.12345, 1.     ],\n        [2.     , 3.     ]])"
    assert repr(jg.create_parameter([1], "float32")).startswith("Parameter containing:\nTensor(shape=[1]")
    assert len(repr(jg.zeros([1000, 1000]))) < 500
    monkeypatch.setattr(interchange, "_print_options", dict(interchange._print_options))
    jg.set_printoptions(precision=1, sci_mode=True)
    assert "[1.2e-01, 1.0e+00]" in repr(x)
