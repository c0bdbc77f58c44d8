"""`copy.copy` and `copy.deepcopy` of what is not plain data."""

import collections
import copy
import functools

import numpy as np
from jit.cases import array, case, tensor
from jit.steps import run

import jitgraph as paddle


@case(refused=True)
def copy_needs_a_gradient_on_one_path(jit):
    w = tensor(array(3), grad=True)
    return [y.stop_gradient for y in run(jit(lambda x: copy.deepcopy(x * w if x.sum() > 0 else x * 1)))]


@case
def copy_of_fortran_array(jit):
    def f(x):
        cell = np.arange(6.0).reshape(2, 3).T
        return x * paddle.to_tensor(copy.copy(cell).ravel(order="K")[:3], "float32"), copy.deepcopy(
            cell
        ).flags.f_contiguous

    return run(jit(f), 2)


@case(refused=True)
def deepcopy_with_bound_rhs(jit):
    class Ode:
        def __init__(self):
            self.k = 1.0
            self.rhs = self.decay

        def decay(self, x):
            return -self.k * x

    ode = Ode()

    def f(x):
        other = copy.deepcopy(ode)
        other.k = 5.0
        return other.rhs(x) - ode.rhs(x)

    return run(jit(f), 2)


@case
def deepcopy_with_partial(jit):
    def spring(p, x):
        return -p["k"] * x

    def f(x):
        p = {"k": 1.0}
        system = {"p": p, "force": functools.partial(spring, p)}
        other = copy.deepcopy(system)
        other["p"]["k"] = 3.0
        return other["force"](x)

    return run(jit(f), 2)


@case(refused=True)
def custom_deepcopy_uses_memo(jit):
    class Cell:
        def __init__(self, p):
            self.p = p

        def __deepcopy__(self, memo):
            new = Cell.__new__(Cell)
            memo[id(self)] = new
            new.p = copy.deepcopy(self.p, memo)
            return new

    def f(x):
        p = {"k": x}
        a, b = copy.deepcopy([Cell(p), Cell(p)])
        a.p["k"] = x * 2
        return b.p["k"] + 0

    return run(jit(f), 2)


@case
def deepcopy_of_ordered_with_attribute(jit):
    def f(x):
        d = collections.OrderedDict(w=x)
        d.meta = 3
        return getattr(copy.copy(d), "meta", 0) * x

    return run(jit(f), 2)


@case
def deepcopy_of_named_partial(jit):
    p = functools.partial(paddle.scale, scale=2.0)
    p.order = 4

    def f(x):
        c = copy.deepcopy(p)
        return c(x) * getattr(c, "order", 1)

    return run(jit(f), 2)


@case
def deepcopy_of_dict_keyed_by_atoms(jit):
    class A:
        def __init__(s, m):
            s.m = m

    a = A(1.0)
    top = {"atoms": [a], "charge": {a: 2.0}}

    def f(x):
        c = copy.deepcopy(top)
        return x * c["charge"].get(c["atoms"][0], 0.0)

    return run(jit(f), 2)


@case
def deepcopy_of_set_of_atoms(jit):
    class A:
        def __init__(s, m):
            s.m = m

    def f(x):
        a = A(1.0)
        c = copy.deepcopy({"atoms": [a], "frozen": {a}})
        return x * (c["atoms"][0] in c["frozen"])

    return run(jit(f), 2)


@case(refused=True)
def a_partial_shares_its_attributes_with_a_shallow_copy(jit):
    doubled = functools.partial(paddle.scale, scale=2.0)
    doubled.order = 4

    def f(x):
        twin = copy.copy(doubled)
        twin.order = 2
        return twin(x) * doubled.order

    return run(jit(f), 2)
