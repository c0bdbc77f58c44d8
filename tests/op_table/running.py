"""Running rows as programs, and comparing results."""

import numpy as np

import jitgraph as jg
from jitgraph._core.tensor import value_of, wrap
from jitgraph.autograd._products import pull
from jitgraph.ir import dims
from jitgraph.ir.builder import Builder
from jitgraph.ir.types import TensorType

TOLERANCES = {2: 2e-2, 4: 1e-5, 8: 1e-11}


def is_differentiable(tensor):
    return tensor.is_floating_point() and not tensor.stop_gradient


def variables(arrays):
    return [jg.to_tensor(array, stop_gradient=array.dtype.kind != "f") for array in arrays]


def with_gradients(row, tensors, orders):
    """The row's results, then the gradients of a nonlinear function of them, then those gradients' gradients..."""
    results = latest = row(*tensors)
    inputs = [tensor for tensor in tensors if is_differentiable(tensor)]
    for _ in range(min(orders, row.orders)):
        if outputs := [out for out in latest if is_differentiable(out)]:
            total = jg.add_n([(out * out + out).sum().astype("float64") for out in outputs])
            latest = pull([total], inputs, None)
            results = [*results, *latest]
    return results


def program_of(rows, calls, orders=0, shapes=None):
    """One program that takes the arrays of each row's call. `shapes(row)` may make their sizes symbolic."""
    counts, results = [], []
    with Builder() as builder:
        for row, arrays in zip(rows, calls):
            tensors = []
            for array, shape in zip(arrays, shapes(row) if shapes else [array.shape for array in arrays]):
                value = builder.param(TensorType(array.dtype, shape), requires_grad=array.dtype.kind == "f")
                tensors.append(wrap(value))
            outputs = with_gradients(row, tensors, orders)
            counts.append(len(outputs))
            results += map(value_of, outputs)
        return builder.close(results), counts


def shared_symbols():
    sizes = {letter: dims.fresh() for letter in "nmk"}
    return lambda row: row.shapes(sizes)


def unrelated_symbols(row):
    return [tuple(int(axis) if axis.isdigit() else dims.fresh() for axis in axes) for axes, _ in row.words]


def eager_results(row, arrays, orders=0):
    return [out.numpy() for out in with_gradients(row, variables(arrays), orders)]


def assert_close(row, got, wanted, same_dtypes=True, itemsize=8):
    """`itemsize` is that of the inputs, whose rounding limits the accuracy of wider results too."""
    assert [out.shape for out in got] == [out.shape for out in wanted], row
    if same_dtypes:
        assert [out.dtype for out in got] == [out.dtype for out in wanted], row
    for index, (a, b) in enumerate(zip(got, wanted)):
        if a.dtype.kind not in "fc":
            np.testing.assert_array_equal(a, b, f"{row}: result {index}")
        else:
            tolerance = TOLERANCES[min(a.real.itemsize, itemsize)] * row.tolerance
            scale = float(np.abs(b[np.isfinite(b)]).max(initial=0.1))
            np.testing.assert_allclose(a, b, tolerance, tolerance * scale, err_msg=f"{row}: result {index}")
