"""Sizes that no tensor can have raise, where they would wrap round in int64."""

import pytest

import jitgraph as jg
from jitgraph.nn import functional as F

CASES = {
    "tile": lambda x, k: jg.tile(x, [k, 1]),
    "tile that is never stored": lambda x, k: jg.tile(x, [k, 1]).sum(),
    "size of a tile": lambda x, k: x * jg.tile(x, [k, 1]).shape[0],
    "repeat_interleave": lambda x, k: jg.repeat_interleave(x, k, 0),
    "reshape": lambda x, k: x.reshape([k + 4, 6]).sum(0),
    "pad": lambda x, k: F.pad(x[0], [k - 1 + k, k - 1 + k]),
    "pad two axes": lambda x, k: F.pad(x, [k, k, k, k]),
    "concat after a part is written": lambda x, k: jg.concat([x.exp().flatten(), jg.zeros([k, 4]).flatten()]),
    "eye": lambda x, k: jg.eye(k) * x[0, 0],
    "arange across zero": lambda x, k: jg.arange(-k - k // 2, k).sum(),
    "outer product": lambda x, k: (jg.arange(k)[:, None] * jg.arange(k)).sum(),
    "interpolate": lambda x, k: F.interpolate(x[None, None], size=[k, k]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_run_time_size_that_is_too_big(name):
    case, x = CASES[name], jg.ones([4, 6])
    compiled = jg.to_static(lambda x, k: case(x, k), full_graph=True)
    for k in (2**62, 2**62 - 1, 2**61 if name == "size of a tile" else 2**50):
        with pytest.raises((ValueError, MemoryError)) as caught:
            compiled(x, jg.to_tensor(k))
        assert "test_sizes.py" in "".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
    small = jg.to_tensor(0 if name == "reshape" else 2)
    assert jg.allclose(compiled(x, small).astype("float32"), case(x, small).astype("float32"))


@pytest.mark.parametrize(("count", "error"), [(2**62, ValueError), (2**50, MemoryError)])
def test_a_constant_size_that_is_too_big(count, error):
    with pytest.raises(error):
        jg.to_static(lambda x: jg.tile(x, [count, 1]).tanh().sum(), full_graph=True)(jg.ones([4, 6]))


def test_a_large_number_that_sizes_nothing_is_no_fault():
    compiled = jg.to_static(lambda x, k: x[:k].sum() + x[k:].sum(), full_graph=True)
    assert compiled(jg.ones([4, 6]), jg.to_tensor(2**63 - 1)).item() == 24


@pytest.mark.parametrize("make", [lambda: jg.rand([2**55]), lambda: jg.linspace(0, 1, 2**63 - 1)], ids=["rand", "iota"])
def test_eager_mode_raises_at_once(make):
    with pytest.raises((ValueError, MemoryError)):
        make()


@pytest.mark.parametrize(
    ("old", "new"),
    [([0, 4, 6], [0, -1]), ([0, 4, 6], [-1, 6]), ([2, 4, 6], [0, -1]), ([2, 4, 6], [-1, 0]), ([3, 0], [0, -1])],
)
def test_a_run_time_shape_reads_0_and_minus_1_as_eager_mode_does(old, new):
    x, shape = jg.ones(old), jg.to_tensor(new)
    for case in (lambda x, shape: x.reshape(shape), lambda x, shape: x.reshape([shape.max(), -1])):
        assert jg.to_static(case, full_graph=True)(x, shape).shape == case(x, shape).shape


@pytest.mark.parametrize("new", [[-1, -1], [-2, 1]])
def test_a_run_time_shape_with_a_wrong_negative_size(new):
    with pytest.raises(ValueError, match="only one size may be negative"):
        jg.to_static(lambda x, shape: x.reshape(shape), full_graph=True)(jg.ones([1]), jg.to_tensor(new))
