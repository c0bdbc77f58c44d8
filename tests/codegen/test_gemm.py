"""The GEMM generator against NumPy, inside guard zones, for every kind of plan."""

import random

import numpy as np
import pytest

from jitgraph.codegen.kernels.gemm import Matrix, Product, gemm
from jitgraph.codegen.llvm import link
from jitgraph.codegen.llvm.emitter import Emitter
from jitgraph.codegen.llvm.maths import tanh
from jitgraph.codegen.runtime.entry import Parameter, entry_point
from jitgraph.codegen.target import current_target, target_for

INT64 = np.dtype("int64")
EPILOGUES = {
    None: (None, lambda value, bias: value),
    "bias": (lambda e, value, bias: value + bias, lambda value, bias: value + bias),
    "tanh": (lambda e, value, bias: tanh(e, value * 0.01 + bias), lambda value, bias: np.tanh(value * 0.01 + bias)),
}


@pytest.fixture(autouse=True)
def guarded(monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")


def laid_out(values, layout):
    """A flat buffer, and a view of it that equals `values`. Gaps hold a number that would spoil any sum."""
    *batch, rows, columns = values.shape
    shape = {"T": (columns, rows), "S": (rows, 2 * columns + 1)}.get(layout, (rows, columns))
    buffer = np.full((*batch, *shape), np.nan if values.dtype.kind == "f" else 77, values.dtype)
    view = {"T": buffer.swapaxes(-1, -2), "S": buffer[..., ::-1, 1::2]}.get(layout, buffer)
    view[...] = values
    return buffer.reshape(-1), view


def emit(target, arrays, sizes, dynamic, epilogue, accumulate):
    """`arrays` are the (buffer, view) pairs of the old result, the bias, and each product's operands."""
    e, dtype = Emitter(target), arrays[0][0].dtype
    with entry_point(e, [Parameter(dtype, [None])] * len(arrays) + [Parameter(INT64, [None])]) as call:
        numbers = [
            e.load(e.coerce(0).type, call.data(len(arrays)), index) if name in dynamic else size
            for index, (name, size) in enumerate(sizes)
        ]
        batch = [number for number, (name, _) in zip(numbers, sizes) if name == "b"]
        rows, columns, *depths = numbers[len(batch) :]
        result, size = call.buffer(), arrays[0][0].size
        pointers = [result.reserve(size * dtype.itemsize), *map(call.data, range(1, len(arrays)))]
        e.copy_bytes(pointers[0], call.data(0), size * dtype.itemsize)
        matrices = []
        for pointer, (buffer, view) in zip(pointers, arrays):
            *batch_strides, row, column = (stride // dtype.itemsize for stride in view.strides)
            start = e.offset(pointer, view.ctypes.data - buffer.ctypes.data if view.size else 0)
            matrices.append(Matrix(start, row, column, batch_strides))
        out, bias, *operands = matrices
        products = [Product(a, b, depth) for a, b, depth in zip(operands[::2], operands[1::2], depths)]
        options = {"extras": [bias] if epilogue else [], "epilogue": epilogue}
        if accumulate:  # the result is one of its own extras
            finish = epilogue or (lambda e, value, bias: value)
            options = {"extras": [out, bias], "epilogue": lambda e, value, old, bias: finish(e, old + value, bias)}
        gemm(e, dtype, out, rows, columns, products, batch=batch, scratch=call.buffer().reserve, **options)
        call.result(pointers[0], dtype, [size], result)
    return call


def check(m, depths, n, layouts="NNN", batch=(), dtype="float32", dynamic="", epilogue=None, accumulate=False, **where):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)

    def array(shape, layout, batch=batch):
        buffer, view = laid_out(rng.integers(-3, 4, (*batch, *shape)).astype(dtype), layout)
        return buffer, view

    def spread(pair, shape):
        return pair[0], np.broadcast_to(pair[1], (*batch, *shape))

    arrays = [array((m, n), layouts[2]), spread(array((1, n), "N", ()), (m, n))]
    for k in depths:
        b = array((k, n), layouts[1], () if where.get("shared_b") else batch)
        arrays += [array((m, k), layouts[0]), spread(b, (k, n))]
    sizes = [*[("b", size) for size in batch], ("m", m), ("n", n), *[("k", k) for k in depths]]
    target = target_for(where["cpu"], where["threads"]) if "cpu" in where else current_target()
    call = emit(target, arrays, sizes, dynamic, EPILOGUES[epilogue][0], accumulate)
    if not target.runs_here:
        return link.assembly(call.emitter.text(), target)
    (got,) = call.link().function(*[buffer for buffer, _ in arrays], np.array([size for _, size in sizes]))

    (expected, out), (_, bias), *operands = arrays
    wide = np.float64 if dtype.kind == "f" else dtype
    total = sum(a.astype(wide) @ b.astype(wide) for (_, a), (_, b) in zip(operands[::2], operands[1::2]))
    out[...] = EPILOGUES[epilogue][1](total + out if accumulate else total, bias)
    # Sums of small integers are exact in any order.
    np.testing.assert_allclose(got, expected, rtol=0, atol=2e-6 if epilogue == "tanh" else 0)


def random_case(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([1, 2, 3, 5, 8, 15, 16, 17, 20, 33, 64, 70, 131]) for _ in range(3)]
    sizes[rng.randrange(3)] = rng.choice([0, 1, 4, 48, 257, 700, 1100, 2540])
    m, k, n = sizes
    dtype = rng.choice(["float32"] * 5 + ["float64"] * 2 + ["int32", "int64", "int8"])
    return {
        "m": m,
        "depths": rng.choice([[k]] * 4 + [[k, k, k], [k, 7]]),
        "n": n,
        "layouts": "".join(rng.choice("NNNTTS") for _ in range(3)),
        "batch": rng.choice([()] * 5 + [(3,), (2, 1, 2)]),
        "shared_b": rng.random() < 0.4,
        "dtype": dtype,
        "dynamic": rng.choice(["", "", "", "", "m", "n", "k", "b", "bmnk"]),
        "epilogue": rng.choice([None, None, "bias", "tanh" if dtype[0] == "f" else None]),
        "accumulate": rng.random() < 0.25,
        "cpu": rng.choice(["host", "host", "haswell", "nehalem"]),
        "threads": rng.choice([1, 2, 2, 3, 6]),
    }


@pytest.mark.parametrize("seed", range(80))
def test_random_products(seed):
    check(**random_case(seed))


@pytest.mark.parametrize(
    ("m", "k", "n", "layouts"),
    [
        (20, 20, 2540, "TNN"),
        (20, 2540, 20, "NTN"),
        (20, 2540, 20, "TNN"),
        (2540, 20, 1, "NNN"),
        (1, 768, 1000, "NNN"),
        (1, 768, 1000, "NTN"),
        (1, 70000, 1, "NNN"),
        (16, 64, 8, "NNN"),
        (50, 1203, 3, "NNN"),
        (21, 67, 4, "NNN"),
        (300, 1100, 1024, "NNN"),
        (1030, 600, 130, "TTN"),
    ],
)
def test_kinds_of_shapes(m, k, n, layouts):
    check(m, [k], n, layouts)


@pytest.mark.parametrize("rows", [1, 5, 300])
def test_packing_is_chosen_at_run_time(rows):
    check(rows, [600], 1030, dynamic="m")


@pytest.mark.parametrize("dynamic", ["", "bmnk"])
@pytest.mark.parametrize(("batch", "m", "k", "n"), [(0, 3, 3, 3), (2, 0, 3, 3), (2, 3, 0, 3), (2, 3, 3, 0)])
def test_empty_axes(batch, m, k, n, dynamic):
    check(m, [k], n, batch=(batch,), dynamic=dynamic, epilogue="bias")


@pytest.mark.parametrize("dynamic", ["", "k"])
@pytest.mark.parametrize("layouts", ["NN", "NT", "TN"])
def test_long_sums_do_not_drift(layouts, dynamic):
    depth, tenth = 2_000_000, np.float32(0.1)
    values = np.zeros((2, 3)), np.zeros((2, 3)), np.full((2, depth), tenth), np.ones((depth, 3))
    arrays = [laid_out(x.astype("float32"), layout) for x, layout in zip(values, "NN" + layouts)]
    call = emit(current_target(), arrays, [("m", 2), ("n", 3), ("k", depth)], dynamic, None, False)
    (got,) = call.link().function(*[buffer for buffer, _ in arrays], np.array([2, 3, depth]))
    np.testing.assert_allclose(got, depth * float(tenth), rtol=1e-5)


@pytest.mark.parametrize("layouts", ["NNN", "NTN"])
def test_compiles_for_aarch64(layouts):
    target = target_for("aarch64", 2)
    if not target.runs_here:
        assert "fmla" in check(21, [300], 23, layouts, cpu="aarch64", threads=2)


def test_equal_products_share_their_code():
    e, dtype = Emitter(current_target()), np.dtype("float32")
    with entry_point(e, [Parameter(dtype, [64, 64])] * 2) as call:
        for _ in range(10):
            a, b, out = (Matrix(data, 64, 1) for data in (call.data(0), call.data(1), call.buffer().reserve(1 << 14)))
            gemm(e, dtype, out, 64, 64, [Product(a, b, 64)])
    assert e.text().count("define internal void @gemm") == 2  # the launcher and its tasks


@pytest.mark.parametrize(("m", "k", "n", "threads"), [(99, 300, 300, 2), (99, 1200, 300, 2), (61, 2000, 150, 3)])
def test_tasks_that_share_rows_or_depth_claim_panels(m, k, n, threads):
    check(m, [k], n, epilogue="bias", accumulate=True, cpu="host", threads=threads)
