"""Dtypes, conversions and calling conventions."""

import numpy as np
import pytest

import jitgraph as jg

INTS, FLOATS = jg.to_tensor([1, 2], "int32"), jg.to_tensor([1.0, 2.0])


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda: jg.to_tensor(1), jg.int64),
        (lambda: jg.to_tensor([1, 2.5]), jg.float32),
        (lambda: jg.to_tensor([np.ones(2)]), jg.float32),
        (lambda: jg.to_tensor(np.ones(2)), jg.float64),
        (lambda: jg.to_tensor(np.int8(1)), jg.int8),
        (lambda: jg.full([1], 1), jg.float32),
        (lambda: jg.full([1], True), jg.bool),
        (lambda: jg.arange(3), jg.int64),
        (lambda: jg.arange(0, 1, 0.5), jg.float32),
        (lambda: INTS + 1, jg.int32),
        (lambda: INTS * 1.5, jg.float32),
        (lambda: INTS / INTS, jg.float32),
        (lambda: (INTS > 1) + 1, jg.int64),
        (lambda: FLOATS + FLOATS.double(), jg.float64),
        (lambda: FLOATS + jg.to_tensor(1.0, "float64"), jg.float32),
        (lambda: np.float64(2) * FLOATS, jg.float32),
        (lambda: np.ones(2, "float32") * FLOATS, jg.float32),
        (lambda: INTS.sum(), jg.int64),
        (lambda: INTS.cumsum(), jg.int64),
        (lambda: INTS.prod(), jg.int32),
        (lambda: INTS.mean(), jg.float32),
        (lambda: INTS.sqrt(), jg.float32),
        (lambda: INTS.floor(), jg.int32),
        (lambda: INTS.clip(0.5, 1.5), jg.float32),
        (lambda: FLOATS.argmax(dtype="int32"), jg.int32),
        (lambda: FLOATS.to("cpu", jg.float16), jg.float16),
        (lambda: FLOATS.to(INTS), jg.int32),
        (lambda: INTS.new_ones([1]), jg.int32),
    ],
)
def test_result_dtypes(make, dtype):
    assert make().dtype == dtype


def test_the_default_dtype_reaches_creation_and_promotion():
    jg.set_default_dtype("float64")
    try:
        made = jg.to_tensor(0.1), jg.ones([1]), jg.rand([1]), jg.linspace(0, 1, 2), INTS / 2, INTS.exp()
    finally:
        jg.set_default_dtype("float32")
    assert {tensor.dtype for tensor in made} == {jg.float64}
    assert made[0].item() == 0.1


def test_shape_is_a_list_and_size_is_callable():
    x = jg.zeros([2, 3])
    assert x.shape == [2, 3] and x.shape == (2, 3) and x.shape[:1] + [5] == [2, 5]
    assert (x.size, x.size(1), x.ndim, x.dim(), len(x), x.numel().shape) == (6, 3, 2, 2, 2, [])
    assert jg.broadcast_shape([2, 1], [3]) == [2, 3]


def test_python_numbers():
    x = jg.to_tensor([2.5])
    assert (float(x), int(x), bool(x), x.item(), f"{x:.2f}", jg.tolist(x)) == (2.5, 2, True, 2.5, "2.50", [2.5])
    with pytest.raises(AssertionError, match="one element"):
        bool(FLOATS)


def test_predicates_and_limits():
    assert jg.is_tensor(INTS) and not jg.is_tensor(np.ones(1))
    assert [test(INTS) for test in (jg.is_integer, jg.is_floating_point, jg.is_complex)] == [True, False, False]
    assert (jg.finfo(jg.float32).eps, jg.iinfo("int8").min) == (2.0**-23, -128)


def test_only_the_cpu():
    assert jg.set_device("cpu") == INTS.place == jg.CPUPlace() and jg.get_device() == "cpu"
    makers = lambda: jg.to_tensor(1, place="gpu"), lambda: jg.Tensor(1, place="gpu")
    for move in lambda: jg.set_device("gpu:0"), INTS.cuda, lambda: INTS.to("gpu"), *makers:
        with pytest.raises(ValueError, match="CPU only"):
            move()


def test_aliases_and_common_keywords():
    x, out = jg.arange(6.0).reshape(2, 3), jg.empty([0])
    assert jg.sum(input=x, dim=1, keepdims=True).tolist() == [[3], [12]]
    assert jg.add(x, other=x, out=out) is out and out.tolist() == (x * 2).tolist()
    assert jg.tanh(x, "given").name == jg.tanh(x, name="given").name == "given"
    assert not jg.ones(2, 3, requires_grad=True).stop_gradient


def test_edges_of_the_elementwise_functions():
    assert jg.log2(jg.to_tensor([8.0, 2.0**-20])).tolist() == [3, -20]
    assert jg.hypot(jg.to_tensor(3 * 2.0**100), jg.to_tensor(4 * 2.0**100)).item() == 5 * 2.0**100
    assert jg.lgamma(jg.to_tensor([0.0, -1.0, 1.0])).tolist() == [np.inf, np.inf, 0]
    assert INTS.clip(max=2**40).tolist() == [1, 2]
    assert jg.scale(INTS, 1.5).tolist() == [1, 3]
    assert jg.arange(1, 1.3, 0.1).shape == [3]


def test_nan_sorts_last_and_spoils_order_statistics():
    x = jg.to_tensor([1.0, np.nan, 3.0, 3.0])
    assert (x.argsort().tolist(), x.topk(3).indices.tolist()) == ([0, 2, 3, 1], [1, 2, 3])
    assert x.median().isnan() and x.quantile(0.1).isnan()
    assert (x.nansum().item(), x[:3].nanmean().item()) == (7, 2)


def test_reshape_of_an_empty_batch():
    x = jg.zeros([0, 3, 2])
    assert x.reshape([x.shape[0], -1]).shape == [0, 6]
    assert x.reshape([-1, 2]).shape == [0, 2]
