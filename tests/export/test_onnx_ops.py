"""Each primitive on onnxruntime, against the interpreter."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ir_samples import SAMPLES

from jitgraph.ir import ops
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.types import FLOAT32, INT64, TensorType
from jitgraph.onnx._model import LOWEST_OPSET, to_model


def runner(program):
    inputs = [f"x{index}" for index in range(len(program.params))]
    model = to_model(program, inputs, {}, [f"y{index}" for index in range(len(program.results))], LOWEST_OPSET)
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


def test_a_failed_check_stops_the_run_and_names_the_line():
    def pick(x, index):
        return [ops.Gather(0)(x, ops.checked_index(index, 3))]

    run = runner(trace(pick, [TensorType(FLOAT32, (3,)), TensorType(INT64, (1,))]))
    x = np.array([1, 2, 3], np.float32)
    assert run(x, np.array([-1]))[0] == [3]
    with pytest.raises(Exception, match=r"IndexError at test_onnx_ops.py:\d+: index .* is out of range"):
        run(x, np.array([3]))
