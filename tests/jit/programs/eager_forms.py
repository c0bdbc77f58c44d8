"""Code that runs eagerly in rewritten form: in a call that starts again, and around a statement that falls back."""

import collections
import copy
import dataclasses
import functools
import inspect
import io
import itertools
import math
import operator
import queue
import random
import sys
import typing
import warnings
from concurrent.futures import ThreadPoolExecutor

import scipy.optimize
from jit.cases import case, fixed, tensor
from jit.steps import compiles, mlp, rescued, run, two_layers

import jitgraph as paddle
from jitgraph import nn


def restarted(jit, body, out=None):
    """The results and the log of a step that writes after `body`, and again in the handler of its fault."""
    out = out or io.StringIO()

    def step(x):
        result = body(x)
        out.write("after ")
        try:
            return math.sqrt(x.sum().item()), result
        except ValueError:
            out.write("handled ")
            return 0.0, result

    return run(jit(step)), out.getvalue()


def ticks():
    return (n for n in itertools.count())


class Loud:
    def __init__(self, out):
        self.out = out

    def __iter__(self):
        for n in (1, 2):
            self.out.write(f"item{n} ")
            yield n


@case(full_graph=False)
def chain_of_layer_lists(jit):
    first, second = nn.LayerList(two_layers()), mlp()

    def body(x):
        for layer in itertools.chain(first, second):
            x = layer(x)
        return x

    return restarted(jit, body)


@case(full_graph=False)
def layer_as_fill_value(jit):
    layers, skip = two_layers(), nn.Identity()

    def body(x):
        for layer, act in itertools.zip_longest(layers, [nn.functional.relu], fillvalue=skip):
            x = act(layer(x)) + (act is skip)
        return x

    return restarted(jit, body)


@case(full_graph=False)
def function_under_the_name_key(jit):
    def score(v):
        return -v

    return restarted(jit, lambda x: x + (dict(key=score)["key"] is score))


@case(full_graph=False)
def sum_with_an_iterable_start(jit):
    class Vec:
        def __init__(self, *items):
            self.items = items

        def __iter__(self):
            return iter(self.items)

        def __add__(self, other):
            return Vec(*[a + b for a, b in zip(self, other)])

    return restarted(jit, lambda x: sum([Vec(x, x), Vec(1, 2)], Vec(0, 0)).items)


@case(full_graph=False)
def reduce_from_a_layer(jit):
    net = mlp()
    return restarted(jit, lambda x: functools.reduce(operator.getitem, [0], net)(x))


@case(full_graph=False)
def deepcopy_with_a_memo(jit):
    class Box:
        def __init__(self, v):
            self.v = v

        def __deepcopy__(self, memo):
            return Box(self.v + 1)

    return restarted(jit, lambda x: copy.deepcopy(Box(x)).v)


@case(full_graph=False)
def format_without_a_spec(jit):
    class Rate:
        def __format__(self, spec):
            return "rate" + spec

    return restarted(jit, lambda x: x * len(format(Rate())))


@case(full_graph=False)
def setter_behind_setattr(jit):
    class Config:
        def __setattr__(self, name, value):
            object.__setattr__(self, name, value * 2 if name == "rate" else value)

        @property
        def rate(self):
            return self._rate

        @rate.setter
        def rate(self, value):
            self._rate = value

    def body(x):
        config = Config()
        config.rate = 2
        return x * config.rate

    return restarted(jit, body)


@case(full_graph=False)
def subclass_on_the_right_goes_first(jit):
    class Base:
        def __add__(self, other):
            return 1

    class Derived(Base):
        def __radd__(self, other):
            return 2

    return restarted(jit, lambda x: x * (Base() + Derived()))


@case(full_graph=False)
def declined_operator_is_asked_once(jit):
    class Left:
        asked = 0

        def __mul__(self, other):
            self.asked += 1
            return NotImplemented

    class Right:
        def __rmul__(self, other):
            return 3

    left = Left()
    return restarted(jit, lambda x: x * (left * Right())), left.asked


@case(full_graph=False)
def reflected_comparison_that_logs(jit):
    out = io.StringIO()

    class Limit:
        def __gt__(self, other):
            out.write("gt ")
            return True

        def __eq__(self, other):
            out.write("eq ")
            return False

    return restarted(jit, lambda x: x * (1 < Limit()) + (Limit() != 2), out)


@case(full_graph=False)
def yield_from_an_iterable_that_logs(jit):
    source = Loud(out := io.StringIO())

    def items():
        yield from source

    return restarted(jit, lambda x: x * sum(items()), out)


@case(full_graph=False)
def set_of_an_iterable_that_logs(jit):
    source = Loud(out := io.StringIO())
    return restarted(jit, lambda x: x * len(set(source)), out)


@case(full_graph=False)
def extend_by_an_iterable_that_logs(jit):
    source = Loud(out := io.StringIO())

    def body(x):
        items = []
        items.extend(source)
        items += source
        return x * len(items)

    return restarted(jit, body, out)


@case(full_graph=False)
def member_of_an_iterable_that_logs(jit):
    source = Loud(out := io.StringIO())
    return restarted(jit, lambda x: x * (2 in source), out)


@case(full_graph=False)
def chain_of_iterables_that_log(jit):
    source = Loud(out := io.StringIO())
    return restarted(jit, lambda x: x * sum(itertools.chain(source, source)), out)


@case(full_graph=False)
def called_property_that_logs(jit):
    out = io.StringIO()

    class Model:
        @property
        def act(self):
            out.write("act ")
            return paddle.tanh

    model = Model()
    return restarted(jit, lambda x: model.act(x), out)


@case(full_graph=False)
def nested_default_that_draws(jit):
    rng = random.Random(0)

    def body(x):
        def scaled(v, by=rng.random()):  # noqa: B008
            return v * by

        return scaled(x)

    return restarted(jit, body)


@case(full_graph=False)
def nested_decorator_that_logs(jit):
    out = io.StringIO()

    def announced(function):
        out.write("made ")
        return function

    def body(x):
        @announced
        def doubled(v):
            return v * 2

        return doubled(x)

    return restarted(jit, body, out)


@case(full_graph=False)
def new_that_logs(jit):
    out = io.StringIO()

    class Unit:
        def __new__(cls, v):
            out.write("new ")
            return super().__new__(cls)

        def __init__(self, v):
            self.v = v

    return restarted(jit, lambda x: Unit(x).v, out)


@case(full_graph=False)
def exception_that_logs(jit):
    out = io.StringIO()

    class Skip(Exception):
        def __init__(self, why):
            super().__init__(why)
            out.write(why)

    def body(x):
        try:
            raise Skip("skip ")
        except Skip:
            return x

    return restarted(jit, body, out)


@case(full_graph=False)
def named_tuple_property_that_draws(jit):
    rng = random.Random(0)

    class Range(typing.NamedTuple):
        low: float
        high: float

        @property
        def sample(self):
            return rng.uniform(self.low, self.high)

    span = Range(1.0, 2.0)
    return restarted(jit, lambda x: x * span.sample)


@case(full_graph=False)
def dataclass_field_outside_init(jit):
    rng = random.Random(0)

    @dataclasses.dataclass(slots=True)
    class Sample:
        v: object
        noise: float = dataclasses.field(init=False, default_factory=lambda: rng.random())

    def body(x):
        sample = Sample(x)
        return sample.v * sample.noise

    return restarted(jit, body)


@case(full_graph=False)
def truth_by_a_length_that_logs(jit):
    out = io.StringIO()

    class Queue:
        def __len__(self):
            out.write("len ")
            return 1

    waiting = Queue()
    return restarted(jit, lambda x: x * 2 if waiting else x, out)


@case(full_graph=False)
def match_on_a_property_that_logs(jit):
    out = io.StringIO()

    class Mode:
        @property
        def name(self):
            out.write("name ")
            return "train"

    def body(x):
        match Mode():
            case Mode(name="train"):
                return x * 2
        return x

    return restarted(jit, body, out)


@case(full_graph=False)
def keywords_from_a_mapping_that_logs(jit):
    out = io.StringIO()

    class Options(collections.abc.Mapping):
        def __len__(self):
            return 1

        def __iter__(self):
            return iter(["scale"])

        def __getitem__(self, key):
            out.write("get ")
            return 2.0

    options = Options()
    return restarted(jit, lambda x: paddle.scale(x, **options), out)


@case(full_graph=False)
def nested_unpacking_that_logs(jit):
    source = Loud(out := io.StringIO())

    def body(x):
        for a, b in [source]:
            x = x * a + b
        return x

    return restarted(jit, body, out)


@case(full_graph=False)
def formatted_by_a_str_that_logs(jit):
    out = io.StringIO()

    class Name:
        def __str__(self):
            out.write("str ")
            return "name"

    name = Name()
    return restarted(jit, lambda x: x * len(f"{name}"), out)


@case(refused=True)
def unbound_local_after_a_cut(jit):
    clock = ticks()

    def step(x):
        if x.shape[0] > 5:
            y = x * 2
        next(clock)
        try:
            return y + 1
        except UnboundLocalError:
            return x

    return run(jit(step))


@case(refused=True)
def unbound_local_reaches_the_caller(jit):
    clock = ticks()

    def step(x):
        if next(clock) > 5:
            y = x * 2
        return y + 1

    try:
        return run(jit(step))
    except NameError as error:
        return type(error).__name__, str(error)


@case(refused=True)
def warning_for_the_caller_of_a_helper(jit):
    clock = ticks()

    def old(v):
        next(clock)
        warnings.warn("old", DeprecationWarning, stacklevel=2)
        return v * 2

    def step(x):
        return old(x) + 1

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = run(jit(step))
    return result, [(w.filename, w.lineno) for w in caught if w.category is DeprecationWarning]


@case(refused=True)
def helper_looks_at_its_caller(jit):
    def caller():
        return sys._getframe(1).f_code.co_name

    def step(x):
        return x * 2, caller()

    return run(jit(step))


@case(refused=True)
def helper_reads_its_callers_variables(jit):
    def lookup(name):
        return inspect.currentframe().f_back.f_locals[name]

    def step(x):
        y = x * 2  # noqa: F841
        return lookup("y") + 1

    return run(jit(step))


@case(refused=True)
def deep_recursion_in_a_statement(jit):
    clock = ticks()

    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    def step(x):
        return x * (next(clock) + depth(400))

    return run(jit(step), 2)


@case(refused=True)
def context_that_lives_in_a_variable(jit):
    clock, log = ticks(), []

    class Timer:
        def __del__(self):
            log.append("stop")

    def step(x):
        timer = Timer()  # noqa: F841
        y = x * 2
        log.append(next(clock))
        return y + 1

    return run(jit(step)), log


@case(refused=True)
def private_names_and_super_in_parts(jit):
    clock = ticks()

    class Net(nn.Linear):
        __gain = 2

        def forward(self, x):
            __y = super().forward(x) * self.__gain
            n = next(clock)
            import math as __m

            return __y + n + __m.floor(1.5) + sum(k for k in range(2) if (last := k)) + last

    return run(jit(fixed(Net(3, 2))))


@case(full_graph=False)
def class_made_in_the_step(jit):
    out = io.StringIO()

    def body(x):
        class Local:
            @property
            def v(self):
                out.write("v ")
                return 2

            def __add__(self, o):
                out.write("add ")
                return 1

            def __len__(self):
                out.write("len ")
                return 1

        return x * Local().v * (Local() + 1) * len(Local())

    return restarted(jit, body, out)


@case(full_graph=False)
def own_lists_are_shuffled_and_sampled(jit):
    rng = random.Random(1)

    def body(x):
        bins = [[0], [1], [2]]
        first = bins[0]
        rng.shuffle(bins)
        first.append(5)
        return [len(b) for b in bins], rng.sample([x * 2, x * 3], 1)

    return restarted(jit, body)


@case
def warning_for_the_caller_of_a_compiled_helper(jit):
    def old(v):
        warnings.warn("old", DeprecationWarning, stacklevel=2)
        return v * 2

    with warnings.catch_warnings(record=True, action="always") as caught:
        result = run(jit(lambda x: old(x) + 1))
    return result, [(w.filename, w.lineno) for w in caught if w.category is DeprecationWarning]


@case(full_graph=False)
def queued_tensor_shares_with_the_result(jit):
    waiting = queue.SimpleQueue()

    def body(x):
        waiting.put(y := x * 2)
        return y

    results, _ = restarted(jit, body)
    return [y.add_(tensor(1.0)) - waiting.get() for _, y in results]


@case(full_graph=False)
def solver_fills_an_own_list(jit):
    def body(x):
        path = []
        scipy.optimize.minimize(lambda v: ((v - 1) ** 2).sum(), x.numpy(), callback=path.append, method="Powell")
        return len(path)

    return restarted(jit, body)


@case(full_graph=False)
def deepcopy_of_a_dict_of_arrays(jit):
    return restarted(jit, lambda x: copy.deepcopy({"w": x.numpy()})["w"])


@case(full_graph=False)
def map_of_next_ends_at_a_spent_iterator(jit):
    clock = ticks()

    def step(x):
        streams = [iter([x, x * 2]), iter([x * 3])]
        next(clock)
        return list(map(next, streams)), list(map(next, streams))

    return run(jit(step), 2)


@case(full_graph=False)
def threads_start_again_without_recompiling(jit):
    source = Loud(out := io.StringIO())
    step = jit(rescued(lambda x: x * len(set(source))))
    run(step)
    before = compiles(step)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run(step, 100)[-2:], range(4)))
    return results, len(out.getvalue()), compiles(step) - before
