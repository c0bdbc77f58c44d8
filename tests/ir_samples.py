"""Programs written in the IR's own ops, which between them use every primitive that can be exported."""

import numpy as np

from jitgraph.ir import dims, ops
from jitgraph.ir.autodiff.reverse import gradients, watch
from jitgraph.ir.graph import OPS
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.conv import Conv
from jitgraph.ir.ops.lapack import Det
from jitgraph.ir.ops.loop import loop
from jitgraph.ir.ops.maybe import dense
from jitgraph.ir.ops.pool import MaxPool
from jitgraph.ir.ops.sorting import ArgSort, SearchSorted, UniqueRows
from jitgraph.ir.replay import trace
from jitgraph.ir.types import BOOL, FLOAT32, INT32, INT64, REAL_DTYPES, TensorType

SAMPLES = {}
ELEMENTWISE = """
identity stop_gradient add sub neg mul div floor_div mod pow maximum minimum abs sign floor ceil round sqrt exp
expm1 log log1p log2 log10 tanh sigmoid erf sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh equal
not_equal less less_equal and or xor not
""".split()
SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 7.0, 1e-6, -30.0, np.inf, -np.inf, np.nan], np.float32)


def sample(*shapes, sizes=(3, 5)):
    """Registers a function of float32 values; a None in a shape is one symbol, which takes each of `sizes`."""

    def register(function):
        n, random = dims.fresh(), np.random.default_rng(0)
        types = [TensorType(FLOAT32, tuple(n if size is None else size for size in shape)) for shape in shapes]
        draws = [
            [random.standard_normal([k if size is None else size for size in shape], np.float32) for shape in shapes]
            for k in sizes
        ]
        SAMPLES[function.__name__] = lambda: (trace(function, types), draws)
        return function

    return register


def fixed(name, function, *arrays):
    SAMPLES[name] = lambda: (trace(function, [TensorType(x.dtype, x.shape) for x in arrays]), [arrays])


def derivatives(function, *args, order=2):
    """The function's value, then its gradients, then those of their squares."""
    args = [watch(x) for x in args]
    results = [y := function(*args)]
    for _ in range(order):
        grads = [
            dense(grad)
            for grad in gradients([(y, ops.sin(y) if y.rank else ops.ones_like(y))], args)
            if grad is not None
        ]
        results += grads
        y = sum((ops.reduce_sum(grad * grad) for grad in grads[1:]), ops.reduce_sum(grads[0] * grads[0]))
    return results


def _elementwise(dtype, values):
    def apply(x, y):
        results = [ops.where(x < y, x, y), *(ops.cast(x, other) for other in REAL_DTYPES if other.itemsize != 2)]
        for op in (OPS[name]() for name in ELEMENTWISE):
            if dtype.kind in op.kinds and (op.name != "pow" or dtype.kind == "f"):
                results.append(op(*[x, y][: len(op.partials)]))
        return results

    fixed(f"elementwise_{dtype}", apply, values[:, None], values)


_elementwise(FLOAT32, SPECIAL)
_elementwise(BOOL, np.array([False, True]))
for _dtype in REAL_DTYPES[1:6]:
    _elementwise(_dtype, np.array([0, 1, -1, 2, -7, 100, np.iinfo(_dtype).min, np.iinfo(_dtype).max]).astype(_dtype))


def _with_nan(x):
    extremes = [ops.Reduce(kind, (axis,))(x) for kind in ("max", "min") for axis in (0, 1)]
    row = ops.reshape(x, (1, 12))
    ordered = ops.Gather(1)(row, ops.reshape(ArgSort(1)(row), [12]))
    return [
        *extremes,
        ArgSort(1)(x),
        ArgSort(0, True)(x),
        *(SearchSorted(side)(ordered, row) for side in (False, True)),
    ]


fixed("nan_in_reductions_and_sorts", _with_nan, np.abs(SPECIAL).reshape(3, 4)[::-1].copy())


fixed("long_sum", lambda x: [ops.reduce_sum(x, 0)], np.full((500_000, 2), 0.1, np.float32))


@sample((None, 4), sizes=(0, 1, 5))
def windows(x):
    n = x.shape[0]
    odd = ops.slice_axis(ops.flip(x, 1), 0, 0, (n + 1) // 2, 2)
    back = ops.slice_axis(x, 0, n - 1, (n + 2) // 3, -3)
    updated = ops.Update((0, 3), (n, 2), (1, -2))(x, ops.slice_axis(x, 1, 0, 2))
    grads = derivatives(lambda x: ops.slice_axis(x, 0, n - 1, (n + 1) // 2, -2), x, order=1)
    return [odd, back, updated, ops.pad(x, [1, 0], [2, 1]), ops.concat([x, back], 0), ops.transpose(x), *grads]


@sample((None, 4), sizes=(0, 1, 5))
def reductions(x):
    whole = [ops.Reduce(kind, axes)(x) for kind in ("sum", "prod", "max", "min") for axes in [(0,), (0, 1)]]
    flags = [ops.reduce_any(x > 1, 0), ops.reduce_all(x < 1), ops.Reduce("max", (0,))(ops.cast(x * 9, INT32))]
    return [*whole, *flags, ops.CumSum(0, True)(x), ops.cumprod(x, 1), ops.Recurrence(0, True)(x, x)]


@sample((None, 4))
def indexing(x):
    index = ops.cast(x * 3, INT64)
    picked = ops.Gather(0)(x, index)
    kept = ops.Gather(0)(ops.reshape(x, [x.type.size]), ops.flat_nonzero(x > 0))
    counted = ops.Iota(ops.as_dim(ops.reduce_sum(ops.cast(x > 0, INT64))))()
    scattered = [ops.Scatter(0, add)(x, index, picked * 2) for add in (False, True)]
    return [picked, kept, counted, *scattered, *UniqueRows().apply(ops.cast(x > 0, INT32))]


@sample((None, 3, 3), (3, 2))
def products(a, b):
    return [*derivatives(lambda a, b: ops.matmul(ops.matmul(a, a), b), a, b), Det()(a)]


@sample((None, 4, 7, 6), (6, 2, 3, 2))
def convolution(x, w):
    return derivatives(Conv((2, 1), ((1, 2), (0, 1)), (1, 2), 2), x, w * 0.2)


@sample((2, 2, None), (3, 2, 3), sizes=(7, 8, 9))
def convolution_of_any_length(x, w):
    return derivatives(Conv((3,), ((x.shape[2] % 3, 1),), (1,), 1), x, w * 0.2)


@sample((None, 2, 7, 6))
def pooling(x):
    overlapping = MaxPool((2, 1), ((1, 1), (0, 1)), (1, 1), (3, 2))
    dilated = MaxPool((1, 2), ((2, 0), (0, 0)), (2, 1), (2, 2))
    return [*derivatives(overlapping, ops.round(x * 2)), *derivatives(dilated, x)]


def _branch(x):
    return cond(ops.reduce_sum(x) > 0, lambda: [ops.sin(x) * x], lambda: [ops.concat([x, ops.exp(x)], 0)])[0]


def _until_small(x):
    def body(index, carries, rows):
        y = ops.tanh(carries[1] * ops.cos(x)) * 0.8
        return [ops.reduce_max(ops.abs(y)) > 0.1, y]

    return loop(body, [ops.reduce_sum(x) > 0, x])[2] * x


@sample((None,), sizes=(1, 2, 3, 4, 5, 6))
def branch(x):
    return derivatives(_branch, x)


@sample((None,), sizes=(1, 2, 3, 4, 5, 6))
def while_loop(x):
    return derivatives(_until_small, x)


@sample((None,), sizes=(0, 1, 4))
def growing_loop(x):
    def grow(x):
        def body(index, carries, rows):
            (cache,) = carries
            return [ops.concat([cache, ops.sin(ops.reduce_sum(cache, 0, True)) * rows[0]], 0), ops.cos(cache)]

        _, cache, history = loop(body, [x], [x], x.shape[0], reverse=True)
        return cache * ops.reduce_sum(history) * 0.1

    return derivatives(grow, x, order=1)


@sample((None,), sizes=(2, 3))
def nested_loops(x):
    def nested(x):
        def body(index, carries, rows):
            return [_until_small(carries[0]) + ops.reduce_mean(_branch(carries[0])) * ops.cast(index, FLOAT32)]

        return loop(body, [x], length=2)[1]

    return derivatives(nested, x, order=1)
