"""What a function reads from outside, by unusual ways."""

import bisect
import collections
import copy
import functools
import sys
import threading
import types
import typing
from unittest import mock

import numpy as np
from jit.cases import array, case, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

X = array(2, 3, seed=1)
Y = array(2, 3, seed=2)
POSITIVE = np.abs(X) + 0.5


def module(name, **members):
    sys.modules[name] = made = types.ModuleType(name)
    vars(made).update(members)
    return made


# Cached functions


@case
def cached_random_projection_is_drawn_once(jit):
    @functools.lru_cache
    def projection(width):
        return paddle.randn([width, 2])

    def f(x):
        return x @ projection(x.shape[1])

    compiled = jit(f)
    return paddle.allclose(compiled(tensor(X)), compiled(tensor(X)))


@case
def cached_settings_are_one_object(jit):
    @functools.cache
    def settings():
        return {"gain": 1.0}

    def f(x):
        return x * settings()["gain"]

    compiled = jit(f)
    first = compiled(tensor(X))
    settings()["gain"] = 5.0
    return first, compiled(tensor(X))


# Ways to reach outside state


@case
def name_imported_inside_is_read_on_every_call(jit):
    settings = module("fidelity_settings", SCALE=1.0)

    def f(x):
        from fidelity_settings import SCALE

        return x * SCALE

    compiled = jit(f)
    first = compiled(tensor(X))
    settings.SCALE = 3.0
    return first, compiled(tensor(X))


@case
def list_imported_inside_grows_on_every_call(jit):
    records = module("fidelity_records", SIZES=[])

    def f(x):
        from fidelity_records import SIZES

        SIZES.append(x.shape[0])
        return x * 2

    compiled = jit(f)
    return [compiled(tensor(X)) for _ in range(3)], records.SIZES


@case
def thread_local_setting_is_seen(jit):
    local = threading.local()
    local.gain = 3.0

    def f(x):
        return x * getattr(local, "gain", 1.0)

    return jit(f)(tensor(X))


@case
def module_getattr_is_asked_on_every_call(jit):
    values = {"gain": 1.0}

    def lookup(name):
        if name not in values:
            raise AttributeError(name)
        return values[name]

    flags = module("fidelity_flags", __getattr__=lookup)

    def f(x):
        return x * flags.gain

    compiled = jit(f)
    first = compiled(tensor(X))
    values["gain"] = 4.0
    return first, compiled(tensor(X))


@case
def float_subclass_is_guarded_by_value(jit):
    class ParsedFloat(float):
        """As configuration loaders give."""

    config = {"weight": ParsedFloat(0.5)}

    def f(x):
        return x * config["weight"]

    compiled = jit(f)
    first = compiled(tensor(X))
    config["weight"] = ParsedFloat(0.25)
    return first, compiled(tensor(X))


@case(expect=lambda: [np.array(6, "float32"), np.array(14, "float32")])
def deque_given_to_to_tensor_is_read_on_every_call(jit):
    recent = collections.deque([1.0, 2.0, 3.0], maxlen=3)

    def f():
        return paddle.to_tensor(recent).sum()

    compiled = jit(f)
    first = compiled()
    recent.append(9.0)
    return first, compiled()


@case
def default_factory_belongs_to_each_dict(jit):
    def f(x, weights):
        return x * weights["boundary"]

    compiled = jit(f)
    return [compiled(tensor(X), collections.defaultdict(factory)) for factory in (lambda: 1.0, lambda: 2.0)]


@case
def match_reads_a_property_on_every_call(jit):
    class Schedule:
        steps = [0]

        @property
        def phase(self):
            return "warmup" if self.steps[0] < 10 else "main"

    schedule = Schedule()

    def f(x):
        match schedule:
            case Schedule(phase="warmup"):
                return x * 0.1
            case _:
                return x * 2

    compiled = jit(f)
    first = compiled(tensor(X))
    schedule.steps[0] = 10
    return first, compiled(tensor(X))


@case
def protocol_check_looks_at_each_object(jit):
    @typing.runtime_checkable
    class Masked(typing.Protocol):
        mask: object

    def f(x, batch):
        return x * 0 if isinstance(batch, Masked) else x + 1

    compiled = jit(f)
    return compiled(tensor(X), types.SimpleNamespace()), compiled(tensor(X), types.SimpleNamespace(mask=1))


# Classes that change after compiling


@case
def special_method_added_later_is_noticed(jit):
    class Switch:
        pass

    switch = Switch()

    def f(x):
        return x * 2 if switch else x + 1

    compiled = jit(f)
    first = compiled(tensor(X))
    Switch.__bool__ = lambda self: False
    return first, compiled(tensor(X))


@case
def inherited_property_overridden_later_is_noticed(jit):
    class Base(nn.Layer):
        @property
        def gain(self):
            return 1.0

    class Net(Base):
        def forward(self, x):
            return x * self.gain

    net = jit(Net())
    first = net(tensor(X))
    Net.gain = 5.0
    return first, net(tensor(X))


@case
def shallow_copy_of_a_compiled_layer_reads_its_own_attributes(jit):
    class Net(nn.Layer):
        gain = 1.0

        def forward(self, x):
            return x * self.gain

    net = jit(Net())
    twin = copy.copy(net)
    twin.gain = 4.0
    return net(tensor(X)), twin(tensor(X))


@case
def replaced_tensor_operator_is_noticed(jit):
    def f(x):
        return x @ x.T

    compiled = jit(f)
    first = compiled(tensor(X))
    with mock.patch.object(paddle.Tensor, "__matmul__", lambda a, b: paddle.matmul(a, b) * 3):
        return first, compiled(tensor(X))


# NumPy and the standard library, where they are not pure


@case
def numpy_row_written_in_a_branch_not_taken_is_unchanged(jit):
    def f(x):
        mask = np.ones((2, 3), "float32")
        if x.sum() > 0:
            mask[0][1] = 0
        return x * paddle.to_tensor(mask)

    compiled = jit(f)
    return compiled(tensor(POSITIVE)), compiled(tensor(-POSITIVE))


@case(full_graph=False)
def sorted_insertion_happens_once_a_call(jit):
    lengths = [1, 5]

    def f(x):
        bisect.insort(lengths, x.shape[1])
        return x * 2

    compiled = jit(f)
    return [compiled(tensor(X)) for _ in range(2)], lengths


@case
def vectorized_function_reads_its_closure_on_every_call(jit):
    viscosity = 1.0
    profile = np.vectorize(lambda position: position * viscosity)

    def f(x):
        return x * paddle.to_tensor(profile(np.arange(3.0)), "float32")

    compiled = jit(f)
    first = compiled(tensor(X))
    viscosity = 3.0
    return first, compiled(tensor(X))


@case
def returned_numpy_slice_shares_memory(jit):
    table = np.zeros(4)

    def f(x):
        return x * 2, table[1:]

    y, tail = jit(f)(tensor(X))
    table[2] = 5
    return y, tail


# Numbers that have become inputs


@case
def minus_one_still_means_the_rest_after_other_sizes(jit):
    def f(x, rows):
        return x.reshape([rows, 2]) * 2

    compiled = jit(f)
    return [compiled(paddle.ones([2 * n]), rows) for n, rows in ((1, 1), (2, 2), (3, 3), (4, -1))]


@case
def dropout_annealed_to_zero_draws_nothing(jit):
    def f(x, rate):
        return F.dropout(x, rate)

    compiled = jit(f)
    for rate in (0.5, 0.3, 0.1):
        compiled(tensor(X), rate)
    paddle.seed(3)
    undisturbed = paddle.rand([4])
    paddle.seed(3)
    return compiled(tensor(X), 0.0), paddle.allclose(paddle.rand([4]), undisturbed)


@case
def negative_power_of_an_int_in_a_long_python_loop(jit):
    def f(x):
        for i in range(400):
            x = (x * 0.9).sin() + 2 ** -(i % 5)
        return x

    return jit(f)(tensor(X))
