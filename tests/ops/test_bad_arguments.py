"""Bad arguments get the same clear error eagerly and in a program."""

import numpy as np
import pytest
from op_table import ROWS

import jitgraph as jg
from jitgraph import linalg
from jitgraph._core.tensor import value_of, wrap
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.types import TensorType

ARRAYS = [np.arange(6, dtype="float32").reshape(2, 3), np.array([0, 7])]
# Each takes the float32[2, 3] `x` and the indices `i`, of which one is out of range.
CASES = [
    (lambda x, i: jg.zeros([2, -1]), ValueError, "negative"),
    (lambda x, i: jg.ones([2], "complex32"), TypeError, "unsupported dtype"),
    (lambda x, i: jg.ones([2], device="gpu"), ValueError, "CPU only"),
    (lambda x, i: jg.ones([2], pin_memory=True), ValueError, "CPU only"),
    (lambda x, i: jg.full([2], x), ValueError, "one number"),
    (lambda x, i: jg.arange(0, 5, i[0]), ValueError, "step"),
    (lambda x, i: jg.arange(0.0, 5.0, 0.0), ValueError, "step"),
    (lambda x, i: jg.sum(x, axes=1), TypeError, "axes"),
    (lambda x, i: jg.sum(x, axis=1, dim=0), ValueError, "alias"),
    (lambda x, i: jg.sum(x, 2), ValueError, "rank 2"),
    (lambda x, i: jg.sum(x, [1, -1]), ValueError, "distinct"),
    (lambda x, i: jg.max(x[:0], 0), ValueError, "empty"),
    (lambda x, i: jg.argmax(x, dtype="float32"), ValueError, "int32"),
    (lambda x, i: jg.var(x, unbiased=True, correction=2), ValueError, "not both"),
    (lambda x, i: jg.median(x, mode="max"), ValueError, "mode"),
    (lambda x, i: jg.quantile(x, 1.5), ValueError, r"\[0, 1\]"),
    (lambda x, i: jg.topk(x, i[1]), ValueError, "k is 7"),
    (lambda x, i: jg.bincount(-i), ValueError, "negative"),
    (lambda x, i: x[:, :2] + i, TypeError, "different dtypes"),
    (lambda x, i: i // i, ZeroDivisionError, "by zero"),
    (lambda x, i: jg.clip(x, x[1, 2], 1.0), ValueError, "max must not be less"),
    (lambda x, i: jg.where(x, x, x), ValueError, "bool"),
    (lambda x, i: jg.where(x > 0, x), ValueError, "both"),
    (lambda x, i: x.reshape([4, -1]), ValueError, r"\[4, -1\]"),
    (lambda x, i: x.reshape([-1, -1]), ValueError, "does not fit"),
    (lambda x, i: x.transpose([0, 0]), ValueError, "each axis"),
    (lambda x, i: x.flatten(1, 0), ValueError, "comes after"),
    (lambda x, i: x.view("float64"), ValueError, "whole number"),
    (lambda x, i: x.expand([3, 3]), ValueError, "broadcast"),
    (lambda x, i: jg.concat([x, x.astype("float64")]), ValueError, "one dtype"),
    (lambda x, i: jg.concat(x), ValueError, "list or tuple"),
    (lambda x, i: jg.stack([x, x.T]), ValueError, "shape"),
    (lambda x, i: x.split(2, 1), ValueError, "equal parts"),
    (lambda x, i: x.split([1, 1], 1), ValueError, "add up to 2"),
    (lambda x, i: x.roll([1, 2], 0), ValueError, "one shift"),
    (lambda x, i: x.repeat_interleave(-i, 0), ValueError, "negative"),
    (lambda x, i: x.gather(i), IndexError, "index 7"),
    (lambda x, i: x.gather(x[0]), TypeError, "float32"),
    (lambda x, i: x.gather_nd(i), IndexError, "index 7"),
    (lambda x, i: x.scatter(i, x), IndexError, "index 7"),
    (lambda x, i: x.take_along_axis(i[None], 1), IndexError, "index 7"),
    (lambda x, i: x.put_along_axis(i[None] * 0, 1.0, 1, "median"), ValueError, "reduce"),
    (lambda x, i: x.masked_scatter(x >= 0, x[0]), ValueError, "needs 6 values"),
    (lambda x, i: x[i], IndexError, "index 7"),
    (lambda x, i: x @ x, ValueError, "inner sizes"),
    (lambda x, i: jg.cross(x, x, 0), ValueError, "size 3"),
    (lambda x, i: jg.einsum("ij,jk", x, x), ValueError, "sizes 3 and 2"),
    (lambda x, i: jg.einsum("ij->k", x), ValueError, "output subscript"),
    (lambda x, i: jg.einsum("i1", x), ValueError, "not an equation"),
    (lambda x, i: jg.norm(x, 3, [0, 1]), ValueError, "matrix norm"),
    (lambda x, i: linalg.inv(x), ValueError, "square"),
    (lambda x, i: linalg.inv(x[:, :2] * 0), ValueError, "singular"),
    (lambda x, i: linalg.det(i.diag()), TypeError, "float32, float64 or a complex"),
    (lambda x, i: linalg.cholesky(-x @ x.T), ValueError, "positive definite"),
    (lambda x, i: jg.rand([2], "int32"), TypeError, "float dtype"),
    (lambda x, i: jg.randint(i[1], 7), ValueError, "low < high"),
    (lambda x, i: jg.bernoulli(x), ValueError, "probabilities"),
    (lambda x, i: jg.multinomial(x, 3), ValueError, "3 positive weights"),
    (lambda x, i: jg.multinomial(-x), ValueError, "not negative"),
    (lambda x, i: (i * 1).add_(0.5), TypeError, "cannot be stored"),
    (lambda x, i: (x[0] * 1).add_(x), ValueError, "shape"),
]


@pytest.mark.parametrize(("call", "error", "text"), CASES)
def test_eager_and_traced_raise_alike(call, error, text, monkeypatch):
    # With no capture to shadow it, a traced draw would leave a symbolic value in the generator.
    monkeypatch.setattr(jg._core.random.counter, "_value", value_of(jg._core.random.counter))
    with pytest.raises(error, match=text):
        call(*map(jg.to_tensor, ARRAYS))

    def traced(*values):
        call(*map(wrap, values))
        return []

    with pytest.raises(error, match=text):
        interpret(trace(traced, [TensorType(array.dtype, array.shape) for array in ARRAYS]), *ARRAYS)


def test_no_function_takes_text_for_a_tensor():
    direct = [row for row in ROWS if getattr(row.call, "__module__", "").startswith("jitgraph._tensor")]
    assert len(direct) > 100
    for row in direct:
        tensors = [jg.to_tensor(array) for array in row.arrays("float32" if "f" in row.kinds else "int64")]
        with pytest.raises(TypeError, match="str"):
            row.call("text", *tensors[1:])
