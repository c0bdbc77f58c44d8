"""Subclasses of dataclasses, dicts, enums and numbers, and which operand's method an operator uses."""

import collections
import dataclasses
import enum
import math
import typing

import numpy as np
from jit.cases import array, case, tensor
from jit.steps import run

import jitgraph as paddle


def sample(i):
    return tensor(array(3, seed=i, low=0.1) * (-1) ** i)


def trips(g, ns=(3, 1, 5, 2)):
    return [g(sample(i), paddle.to_tensor(n)) for i, n in enumerate(ns)]


class Dual:
    def __init__(self, v, d):
        self.v, self.d = v, d

    def __mul__(self, k):
        return Dual(self.v * k, self.d * k)

    __rmul__ = __mul__


class Phase(typing.NamedTuple):
    q: object
    p: object

    def __rmul__(self, k):
        return Phase(k * self.q, k * self.p)


class Status(enum.IntEnum):
    OK = 0
    DIVERGED = 1


@case
def ordered_dict_takes_keyword_defaults(jit):
    def f(x):
        d = collections.OrderedDict(a=x)
        return d.setdefault("b", default=2.0), d.pop("c", default=3.0) * x

    return run(jit(f), 2)


@case
def ordered_fromkeys_with_value(jit):
    return run(jit(lambda x: x * collections.OrderedDict.fromkeys(["u", "v"], value=2.0)["v"]), 2)


@case
def dict_subclass_copy_and_union(jit):
    class Losses(dict):
        def __setitem__(self, k, v):
            super().__setitem__(k, v * 2)

    class Ordered(collections.OrderedDict):
        def __setitem__(self, k, v):
            super().__setitem__(k, v * 2)

    def f(x):
        d, o = Losses(a=x), Ordered(a=x)
        d["b"] = x
        o.update(b=x)
        o.setdefault("c", x)
        return dict(d.copy()), dict(d | {"c": x}), dict(o)

    return run(jit(f), 2)


@case
def ordered_subclass_is_copied_and_merged(jit):
    class Ordered(collections.OrderedDict):
        def __setitem__(self, k, v):
            super().__setitem__(k, v * 2)

    def f(x):
        o = Ordered(a=x)
        return dict(o.copy()), dict(o | {"b": x})

    return run(jit(f), 2)


@case
def child_of_frozen_config_counts(jit):
    @dataclasses.dataclass(frozen=True)
    class Config:
        dt: float = 0.1

    class Solver(Config):
        def step(self, x):
            self.last = x * self.dt
            return self.last

    s = Solver()
    return run(jit(s.step), 3), s.last


@case
def plain_child_has_an_unused_post_init(jit):
    @dataclasses.dataclass
    class State:
        q: object

    class Wrapped(State):
        def __post_init__(self):
            self.q = self.q % 1.0

    return run(jit(lambda x: Wrapped(x * 5).q), 2)


@case
def dataclass_field_is_not_initialised(jit):
    @dataclasses.dataclass
    class Chain:
        x: object
        accepted: int = dataclasses.field(init=False, default=0)
        trace: list = dataclasses.field(init=False, default_factory=list)

    return run(jit(lambda x: sorted(vars(Chain(x))) + [x]), 2)


@case
def float_subclass_on_the_right(jit):
    class Unit(float):
        def __rmul__(self, k):
            return k * float(self) * 10

    fs = Unit(2.0)
    return run(jit(lambda x: (x * fs, 3.0 * fs)), 2)


@case(refused=True)
def array_times_dual_gives_an_array(jit):
    w = np.array([1.0, 2.0])
    return run(jit(lambda x: x * isinstance(w * Dual(2.0, 1.0), Dual)), 2)


@case
def tensor_times_named_tuple(jit):
    return run(jit(lambda x: isinstance(x * Phase(x, x * 2), Phase) * x), 2)


@case
def numpy_float_times_named_tuple(jit):
    dt = np.float64(0.1)
    return run(jit(lambda x: isinstance(dt * Phase(1.0, 2.0), Phase) * x), 2)


@case
def numpy_step_times_state(jit):
    dts = np.linspace(0.1, 0.3, 3)

    def f(x):
        s = Dual(x, x * 2)
        for dt in dts:
            s = dt * s
        return s.v, s.d

    return run(jit(f), 2)


@case
def numpy_functions_of_items(jit):
    def f(x):
        e = x.abs().sum().item()
        return (
            np.sqrt(e) * x,
            np.log(int(e) + 1),
            np.exp(-1e4 * e),
            math.log(e, 10),
            np.sqrt(e > 0),
            round(e, 1),
            e.is_integer(),
        )

    return run(jit(f), 3)


@case
def ints_are_divided_exactly(jit):
    def f(x, n):
        k = int(n)
        return (
            k / 3,
            -k // 2,
            -k % 3,
            2**-k,
            (-k) ** 2,
            k**0.5,
            0.5**k,
            1 << k,
            k.bit_length(),
            divmod(k, -2.0),
            pow(k, 2, mod=5),
        )

    return trips(jit(f))


@case
def enum_with_own_text_is_formatted(jit):
    class Phase(enum.Enum):
        WARM = 1

        def __str__(self):
            return f"{self.name}@{state['step']}"

    state = {"step": 0}
    g = jit(lambda x: (x, "%s" % Phase.WARM, "{}".format(Phase.WARM), f"{Phase.WARM}"))  # noqa: UP031, UP032
    first = g(sample(0))
    state["step"] = 1
    return first, g(sample(0))


@case
def enum_is_chosen_by_a_tensor(jit):
    def f(x):
        s = Status.OK if x.sum() > 0 else Status.DIVERGED
        return x * s, s.name, s + 1, ["a", "b"][s], Status(int(x.sum() > 0)).name, Status(value=1)

    return run(jit(f), 3)
