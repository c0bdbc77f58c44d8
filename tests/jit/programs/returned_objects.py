"""What a call returns behaves afterwards as eager code's result does."""

import functools

import numpy as np
import numpy.matlib
from jit.cases import case
from jit.steps import run, signed

import jitgraph as paddle


@case
def returned_partial_keeps_its_name(jit):
    def rhs(k, y):
        return -k * y

    def f(x):
        p = functools.partial(rhs, x * 2)
        p.order = 2
        return p

    return [(p(signed()[0]), getattr(p, "order", None)) for p in run(jit(f), 2)]


@case
def returned_grid_is_read_only(jit):
    def f(x):
        g = np.linspace(0, 1, 3)
        g.setflags(write=False)
        return x * 2, g, np.broadcast_to(np.arange(3.0), (2, 3))

    return [(a, b.flags.writeable, c.flags.writeable) for a, b, c in run(jit(f), 2)]


@case
def returned_fortran_array_and_its_column(jit):
    def f(x):
        a = np.zeros((3, 2), order="F")
        return x * 2, a, a[:, 0]

    out = []
    for _, a, c in run(jit(f), 2):
        c += 1
        out.append(a)
    return out


@case
def returned_error_keeps_its_fields(jit):
    def f(x):
        return x * 2, FileNotFoundError(2, "no checkpoint", "a.pdparams"), StopIteration(3)

    return [(e.errno, e.filename, str(e), s.value) for _, e, s in run(jit(f), 2)]


@case
def no_grad_vars_cut_a_result(jit):
    def f(x):
        h = x.tanh()
        return h, (h * x).sum()

    x = signed()[0]
    x.stop_gradient = False
    h, y = jit(f)(x)
    return paddle.grad(y, x, no_grad_vars=[h])


@case(refused=True)
def no_grad_vars_cut_a_result_of_a_branch(jit):
    def f(x):
        x = x.detach()
        x.stop_gradient = False
        if x.sum() > 0:
            h = x.tanh()
            y = h * x
        else:
            h = x.sin()
            y = h + x
        return paddle.grad(y.sum(), x, no_grad_vars=[h])

    return run(jit(f), 2)
