"""Values that only a run can settle: long loops, chosen objects, errors and printing."""

import contextlib
import io
import itertools

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
SEQ = array(5, 3, seed=4)
LONG = array(40, 3, seed=5)


def ints(value):
    return np.array(value, "int64")


def attempt(function, *args):
    try:
        return function(*args)
    except Exception as error:
        if isinstance(error, paddle.jit.CompileError):
            raise
        return type(error).__name__, str(error)


@case
def long_python_loop(jit):
    cell = fixed(nn.GRUCell(3, 2))

    def f(xs):
        h, outputs, loss = None, [], 0
        for t, x in enumerate(xs):
            y, h = cell(x.unsqueeze(0), h)
            outputs.append(y)
            loss += y.sum() * 0.9**t
        return paddle.concat(outputs), loss / len(outputs), outputs[3]

    return probe(jit(f), [LONG], params=cell.parameters())


@case
def long_range_with_a_tensor_break(jit):
    def f(x):
        for step in range(100_000):  # noqa: B007
            x = x * 0.9
            if x.abs().max() < 0.1:
                break
        return x * step

    return probe(jit(f), [POS], [NEG * 50])


@case
def endless_counter(jit):
    def f(x):
        for k in itertools.count(1):
            x = x / k
            if x.abs().max() < 0.01:
                return x * k

    return probe(jit(f), [POS], [NEG * 500])


@case
def best_so_far_starts_as_none(jit):
    def f(x, n):
        best, where = None, -1
        for t in range(n):
            if best is None or x[t].sum() > best:
                best, where = x[t].sum(), t
        return best, where

    g = jit(f)
    return [g(tensor(SEQ), tensor(ints(n))) for n in (0, 1, 5)]


@case
def layer_and_string_chosen_by_a_tensor(jit):
    experts = fixed(nn.LayerList([nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)]))

    def f(x, index):
        layer, mode = (experts[0], "sum") if x.sum() > 0 else (experts[2], "mean")
        y = experts[index](layer(x))
        return y.sum() if mode == "sum" else y.mean()

    return probe(jit(f), [POS, ints(1)], [NEG, ints(0)], [POS, ints(-1)], params=experts.parameters())


@case
def comprehension_over_a_tensor_range(jit):
    def f(x, n):
        rows = [x[t] * t for t in range(n) if x[t, 0] > -0.9]
        return paddle.stack(rows), sum(row.sum() for row in rows), max(x[0, 0], x[1, 0], x[2, 0])

    return probe(jit(f), [SEQ, ints(5)], [-SEQ, ints(3)])


@case
def raise_under_a_tensor_condition(jit):
    class Diverged(Exception):
        def __init__(self, size):
            super().__init__(f"too large: {size:.1f}")

    def f(x):
        if x.min() < 0:
            raise ValueError("negative input")
        if x.max() > 10:
            raise RuntimeError(f"too large: {x.max():.1f}")
        return x.log()

    g = jit(f)
    return [attempt(g, tensor(x)) for x in (POS, NEG, POS * 50, POS)]


@case(full_graph=False)
def a_fault_is_caught(jit):
    def f(x, index):
        try:
            return paddle.gather(x, index)
        except (IndexError, ValueError):
            return x[:1] * 0

    g = jit(f)
    return [g(tensor(SEQ), tensor(ints([index]))) for index in (1, 9, 2)]


@case
def error_in_an_untaken_branch(jit):
    def f(x):
        if x.sum() > 0:
            return x * 2
        return x @ x

    g = jit(f)
    return g(tensor(POS)), attempt(g, tensor(NEG))[0]


@case(full_graph=False)
def side_effect_before_an_exception(jit):
    log = []

    def f(x):
        log.append("called")
        raise KeyError("no")

    g = jit(f)
    return attempt(g, tensor(POS)), attempt(g, tensor(POS)), log


@case
def printing(jit):
    def f(x, n):
        print("start", x.shape)
        for t in range(n):
            if x[t, 0] > 0:
                print(f"row {t}: {x[t].sum():.3f}", "%d" % t, sep="|")  # noqa: UP031
        return x

    g, output = jit(f), io.StringIO()
    with contextlib.redirect_stdout(output):
        g(tensor(SEQ), tensor(ints(5)))
        g(tensor(-SEQ), tensor(ints(4)))
    return output.getvalue()
