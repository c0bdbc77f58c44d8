"""Keys and attributes that only some paths of a tensor condition set."""

import collections
import dataclasses
import functools

from jit.cases import array, case, tensor
from jit.steps import run

import jitgraph as paddle


def sample(i):
    return tensor(array(3, seed=i, low=0.1) * (-1) ** i)


def trips(g, ns=(3, 1, 5, 2)):
    return [g(sample(i), paddle.to_tensor(n)) for i, n in enumerate(ns)]


def some_terms(x):
    d = {"pde": x * 2}
    if x.sum() > 0:
        d["h"] = x * 3
    return d


@case
def optional_key_is_popped(jit):
    def f(x):
        d = some_terms(x)
        return d.pop("h", x) + d["pde"], d

    return run(jit(f))


@case
def optional_key_on_self_is_popped(jit):
    state = {"a": 1}

    def f(x):
        if x.sum() > 0:
            state["h"] = x * 2
        return state.pop("h", None)

    return run(jit(f)), state


@case
def optional_key_is_popped_in_a_tensor_loop(jit):
    def f(x, n):
        for _ in range(n):
            x = some_terms(x).pop("h", -x) - 1
        return x

    return trips(jit(f))


@case(refused=True)
def optional_key_is_popped_without_default(jit):
    def f(x):
        try:
            return some_terms(x).pop("h")
        except KeyError:
            return x

    return run(jit(f))


@case
def optional_key_gets_a_default(jit):
    def f(x):
        d = some_terms(x)
        return d.setdefault("h", x) + d["h"], d

    return run(jit(f))


@case
def optional_list_gets_a_default(jit):
    def f(x):
        d = {}
        if x.abs().sum() > 0:
            d.setdefault("a", []).append(x)
        d.setdefault("a", []).append(x * 2)
        return paddle.stack(d["a"])

    return run(jit(f))


@case(refused=True)
def optional_key_is_deleted(jit):
    def f(x):
        d = some_terms(x)
        try:
            del d["h"]
        except KeyError:
            return -x
        return x

    return run(jit(f))


@case
def optional_key_is_merged_over_defaults(jit):
    return run(jit(lambda x: ({"h": x, "pde": x} | some_terms(x))["h"]))


@case
def optional_key_is_merged_in_place(jit):
    log = {"h": sample(7), "pde": sample(8)}

    def f(x):
        d = log
        d |= some_terms(x)
        return x

    return run(jit(f), 2), log


@case
def optional_key_in_a_defaultdict(jit):
    def f(x):
        d = collections.defaultdict(float)
        if x.sum() > 0:
            d["penalty"] += x.sum()
        d["penalty"] += x.mean()
        return d["penalty"]

    return run(jit(f))


@case
def optional_list_in_a_defaultdict(jit):
    def f(x):
        d = collections.defaultdict(list)
        if x.abs().sum() > 0:
            d["a"].append(x)
        d["a"].append(x * 2)
        return paddle.stack(d["a"])

    return run(jit(f))


@case
def optional_attribute_shadows_the_class(jit):
    class Stepper:
        dt = 0.1

    def f(x):
        s = Stepper()
        if x.sum() > 0:
            s.dt = 0.05
        return x * s.dt

    return run(jit(f))


@case
def class_default_is_shadowed_on_self(jit):
    class Stepper:
        rejected = 0

        def step(self, x):
            if x.sum() < 0:
                self.rejected += 1
            return x * self.rejected

    s = Stepper()
    return run(jit(s.step)), s.rejected


@case
def cached_property_is_first_read_in_a_branch(jit):
    class Mesh:
        def __init__(self, x):
            self.x = x

        @functools.cached_property
        def volume(self):
            return self.x.abs().sum()

    def f(x):
        m = Mesh(x)
        if x.sum() > 0:
            x = x / m.volume
        return x + m.volume

    return run(jit(f))


@case
def field_default_is_counted_in_a_tensor_loop(jit):
    @dataclasses.dataclass
    class Chain:
        x: object
        accepted: int = dataclasses.field(init=False, default=0)

    def f(x, n):
        c = Chain(x)
        for _ in range(n):
            if c.x.sum() < 3:
                c.accepted += 1
                c.x = c.x + 1
        return c.x, c.accepted

    return trips(jit(f), (3, 0, 5, 2))
