"""Each primitive on onnxruntime, against the interpreter."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ir_samples import SAMPLES

from jitgraph.ir import ops
from jitgraph.ir.ops.sorting import UniqueRows
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.types import FLOAT32, INT64, TensorType
from jitgraph.onnx._model import LOWEST_OPSET, to_model
from jitgraph.passes.decompose import decompose


def runner(program):
    inputs = [f"x{index}" for index in range(len(program.params))]
    outputs = [f"y{index}" for index in range(len(program.results))]
    model = to_model(decompose(program), inputs, {}, outputs, LOWEST_OPSET)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda *arrays: session.run(None, dict(zip(inputs, arrays)))


@pytest.mark.parametrize("name", SAMPLES)
def test_matches_the_interpreter(name):
    program, draws = SAMPLES[name]()
    run = runner(program)
    for arrays in draws:
        for result, got, wanted in zip(program.results, run(*arrays), interpret(program, *arrays), strict=True):
            where = f"{result.node} on shapes {[x.shape for x in arrays]}"
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), where
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted, where)
                continue
            largest = 0.01 if name.startswith("elementwise") else np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, 2e-5, 2e-5 * largest, err_msg=where)


def assert_exact(function, *arrays):
    program = trace(function, [TensorType(x.dtype, x.shape) for x in arrays])
    for index, (got, wanted) in enumerate(zip(runner(program)(*arrays), interpret(program, *arrays), strict=True)):
        np.testing.assert_array_equal(got, wanted, f"result {index}", strict=True)


@pytest.mark.parametrize("dtype", ["int64", "int32", "int8", "uint8"])
def test_integers_are_exact_to_the_last_bit_and_wrap(dtype):
    x = np.array([[3, 2**60 + 1, -7, 94906267], [-1, 2**53 + 1, 1, 94906269], [0, 5, 2, 2**62 + 3]]).astype(dtype)
    y = np.array([[39, 1, 21, 2], [-3, 0, -2, 3], [0, 27, -1, 5]]).astype(dtype)

    def program(x, y):
        reductions = [ops.Reduce(kind, axes)(x) for kind in ("prod", "sum", "max", "min") for axes in [(0,), (0, 1)]]
        pairs = [op(x, y) for op in (ops.pow, ops.floor_div, ops.mod, ops.maximum, ops.minimum, ops.mul, ops.less)]
        return [*reductions, *pairs, ops.pow(x, ops.like(x, 3)), ops.abs(x), ops.matmul(x, ops.transpose(y))]

    assert_exact(program, x, y)


@pytest.mark.parametrize("width", [1, 2])
def test_unique_keeps_each_nan(width):
    values = [2, np.nan, -0.0, 2, np.nan, np.inf, 0, 1, np.nan, 0, 2, 1, np.nan, np.inf, 2, 1]
    assert_exact(UniqueRows().apply, np.array(values, "float32").reshape(-1, width))


def test_a_failed_check_stops_the_run_and_names_the_line():
    def pick(x, index):
        return [ops.Gather(0)(x, ops.checked_index(index, 3))]

    run = runner(trace(pick, [TensorType(FLOAT32, (3,)), TensorType(INT64, (1,))]))
    x = np.array([1, 2, 3], np.float32)
    assert run(x, np.array([-1]))[0] == [3]
    with pytest.raises(Exception, match=r"IndexError at test_onnx_ops.py:\d+: index .* is out of range"):
        run(x, np.array([3]))
