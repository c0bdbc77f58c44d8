"""The models of Python's builtins keep its rules for identity, iterators, conversions and errors."""

import collections
import contextlib
import dataclasses
import itertools
import math
import operator
import sys
import types
import warnings
from collections.abc import Iterator

import numpy as np
from jit.cases import case

import jitgraph as paddle

TRAIN, VALID, TEST, DONE = range(4)


def t(*values):
    return paddle.to_tensor(list(values), "float32")


def both_signs(step):
    return [step(t(sign, 2 * sign)) for sign in (1, -1, 1, -1)]


def outcome(step, *args):
    try:
        return step(*args)
    except paddle.jit.CompileError:
        raise
    except Exception as error:
        return type(error).__name__


class Rewinding:
    def __init__(self, *items):
        self.items, self.place = items, 0

    def __iter__(self):
        self.place = 0
        return self

    def __next__(self):
        if self.place == len(self.items):
            raise StopIteration
        self.place += 1
        return self.items[self.place - 1]


@case
def two_flags_are_compared_by_identity(jit):
    @jit
    def step(x):
        return x * 2 if bool(x[0] > 0) is bool(x[1] > 0) else -x

    return [step(t(1, 2)), step(t(1, -2)), step(t(-1, -2))]


@case
def changing_phase_is_compared_by_identity(jit):
    state = types.SimpleNamespace(phase=TRAIN)

    @jit
    def step(x):
        return x * 0 if state.phase is DONE else x + state.phase

    return [step(t(1)) for state.phase in (TRAIN, VALID, TEST, DONE, TRAIN, DONE)]


@case
def chosen_phase_is_compared_by_identity(jit):
    @jit
    def step(x):
        phase = TRAIN if x.sum() > 0 else TEST
        return x * 3 if phase is TEST else x

    return both_signs(step)


@case
def changing_rate_is_the_default_itself(jit):
    default = 0.5

    @jit
    def step(x, rate):
        return x if rate is default else x * rate

    return [step(t(1), rate) for rate in (0.1, 0.2, default, 0.3, default)]


@case(refused=True)
def map_goes_on_after_an_error(jit):
    @jit
    def step(x, fields):
        numbers = map(float, fields)
        for _ in fields:
            try:
                x = x + next(numbers, 100.0)
            except ValueError:
                x = x * 2
        return x

    return [step(t(1), ["1", "2"]), step(t(1), ["1", "n/a", "3"])]


@case(refused=True)
def filter_goes_on_after_an_error(jit):
    @jit
    def step(x, rows):
        kept = filter(lambda row: row["on"], rows)
        with contextlib.suppress(KeyError):
            next(kept)
        return x * len(list(kept))

    return [step(t(1), [{"on": 1}, {"on": 1}]), step(t(1), [{}, {"on": 1}])]


@case
def map_takes_its_iterator_at_once(jit):
    class Buffer:
        def __iter__(self):
            return iter(self.items)

    buffer = Buffer()

    @jit
    def step(x):
        buffer.items = [x, x + 1]
        doubled = map(lambda v: v * 2, buffer)
        buffer.items = []
        return list(doubled)

    return both_signs(step)


@case
def chain_rewinds_each_epoch(jit):
    data = Rewinding(1.0, 2.0)

    @jit
    def step(x):
        for item in itertools.chain(data, data):
            x = x * 2 + item
        return x

    return both_signs(step)


@case
def product_of_a_rewinding_iterator(jit):
    data = Rewinding(1.0, 2.0)
    return both_signs(jit(lambda x: [x * a + b for a, b in itertools.product(data, data)]))


@case(full_graph=False)
def math_of_an_infinite_loss(jit):
    steps = [jit(lambda x, f=f: f(x.item())) for f in (math.log, math.sqrt, math.cos, math.exp)]
    return [outcome(step, t(v)) for step in steps for v in (1, -math.inf, math.inf)]


@case(full_graph=False)
def sorted_scores_hold_nan(jit):
    step = jit(lambda x: sorted(range(4), key=lambda i: x[i]))
    return [step(t(*v)) for v in ([3, 1, 2, 0], [3, math.nan, 2, 1], [2, 3, math.nan, 1], [3, 2, math.nan, 1])]


@case(refused=True)
def interrupt_under_a_condition_is_caught(jit):
    @jit
    def step(x):
        try:
            if x.sum() < 0:
                raise KeyboardInterrupt
            x = x * 2
        except KeyboardInterrupt:
            x = x * 0
        return x

    return both_signs(step)


@case(refused=True)
def base_exception_under_a_condition_leaves(jit):
    class Stop(BaseException):
        pass

    @jit
    def step(x):
        if x.sum() < 0:
            raise Stop
        return x * 2

    def run(x):
        try:
            return step(x)
        except Stop:
            return "stopped"

    return both_signs(run)


@case
def class_property_reads_a_setting(jit):
    class Config:
        base = 1.0

        @classmethod
        @property
        def scale(cls):
            return cls.base * 2

    step = jit(lambda x: x if callable(Config.scale) else x * Config.scale)  # a method from Python 3.13
    return [step(t(1)) for Config.base in (1.0, 2.0, 3.0)]


@case
def property_subclass_sets_with_a_setting(jit):
    settings = {"gain": 1.0}

    class checked(property):
        pass

    class Box:
        @checked
        def value(self):
            return self.held

        @value.setter
        def value(self, new):
            self.held = new * settings["gain"]

    @jit
    def step(x):
        box = Box()
        box.value = x
        return box.value

    return [step(t(1)) for settings["gain"] in (1.0, 2.0, 3.0)]


@case
def length_is_a_numpy_number_or_a_tensor(jit):
    class Batches:
        def __init__(self, count):
            self.count = count

        def __len__(self):
            return self.count

    step = jit(lambda x: (len(Batches(np.int64(3))), len(Batches((x > 0).sum()))))
    return [[(type(n).__name__, int(n)) for n in pair] for pair in both_signs(step)]


@case
def conversion_gives_a_numpy_number(jit):
    class Meter:
        def __float__(self):
            return np.mean(self.values)

    meter = Meter()
    step = jit(lambda x: (x * float(meter), type(float(meter)).__name__))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return [step(t(1)) for meter.values in ([1.0, 2.0], [3.0], [4.0, 5.0])]


@case
def length_of_a_zip_is_tried(jit):
    @jit
    def step(x):
        pairs = zip(x, x * 2)
        try:
            total = len(pairs)
        except TypeError:
            total = None
        return total

    return [step(paddle.ones([n])) for n in (2, 9)]


@case
def enumeration_is_an_iterator(jit):
    step = jit(lambda x: (isinstance(enumerate(x), Iterator), isinstance(zip(x, x), zip), bool(zip(x, x))))
    return [step(paddle.ones([n])) for n in (2, 9)]


@case
def list_iterator_is_no_generator(jit):
    step = jit(lambda x: x * isinstance(iter([1, 2]), types.GeneratorType))
    return both_signs(step)


@case(full_graph=False)
def reversed_needs_a_sequence(jit):
    step = jit(lambda x: [a * b for a, b in reversed(zip([x, x], [1, 2]))])
    return outcome(step, t(1))


@case
def list_subclass_is_initialised_again(jit):
    class Window(list):
        def reset(self, items):
            super().__init__(items)

    window = Window([0.0])

    @jit
    def step(x):
        window.reset([1.0, 2.0])
        return x * len(window)

    return both_signs(step), list(window)


@case
def caught_error_texts(jit):
    @jit
    def step(x):
        texts = []
        for attempt in lambda: [1].index(2), lambda: [1].remove(2), lambda: max([]), lambda: {}.popitem():
            try:
                attempt()
            except (ValueError, KeyError) as error:
                texts.append(str(error))
        return texts

    return step(t(1))


@case
def missing_attribute_is_named(jit):
    config = types.SimpleNamespace()

    @jit
    def step(x):
        try:
            return config.rate
        except AttributeError as error:
            return error.name

    return step(t(1))


@case
def generator_breaks_before_a_reset(jit):
    def items(x):
        for i in range(3):
            if x.sum() > 0:
                y = x * i
            else:
                y = -x
            if i == 1:
                break
            y = None
        yield y

    return both_signs(jit(lambda x: next(items(x))))


@case(refused=True)
def exhausted_iterator_in_a_generator_expression(jit):
    @jit
    def step(x, n):
        source = iter([x, x])
        try:
            return list(next(source) for _ in range(n))
        except StopIteration:
            return "stop"
        except RuntimeError:
            return "runtime"

    return [step(t(1), 2), step(t(1), 3)]


@case(refused=True)
def full_deque_is_appended_to_in_its_loop(jit):
    @jit
    def step(x):
        window = collections.deque([1.0, 2.0], maxlen=2)
        for item in window:
            window.append(item * 2)
        return x * sum(window)

    return outcome(step, t(1))


@case
def callable_child_of_a_dataclass_is_compared(jit):
    @dataclasses.dataclass
    class Spec:
        gain: float

    class Scale(Spec):
        def __call__(self, x):
            return x * 2

    a, b = Scale(1.0), Scale(1.0)
    step = jit(lambda x: a(x) if a == b else x)
    return [step(t(1)) for b.gain in (1.0, 2.0, 1.0)]


@case
def index_of_a_float_is_tried(jit):
    @jit
    def step(x, size):
        try:
            return x * operator.index(size)
        except TypeError:
            return x * size * 10

    return [step(t(1), size) for size in (2, 0.5, 1.5, 2.5)]


@case(full_graph=False)
def object_with_text_takes_no_format(jit):
    class Meter:
        def __str__(self):
            return "meter"

    return outcome(jit(lambda x: f"{Meter():>10}"), t(1))


@case(full_graph=False)
def manager_swallows_by_a_list(jit):
    class Lenient:
        allowed = []

        def __enter__(self):
            return self

        def __exit__(self, kind, error, traceback):
            return kind is not None and self.allowed

    @jit
    def step(x):
        with Lenient():
            x = x * 2
            raise KeyError("a")
        return x

    Lenient.allowed.append(1)
    first = outcome(step, t(1))
    Lenient.allowed.clear()
    return first, outcome(step, t(1))


@case
def inner_class_has_private_names(jit):
    class Model:
        def run(self, x):
            class Helper:
                __gain = 3.0

                def apply(self, y):
                    return y * getattr(self, "_Helper__gain", 1.0)

            return Helper().apply(x)

    return both_signs(jit(Model().run))


@case
def extend_is_cut_short_by_an_error(jit):
    @jit
    def step(x, fields):
        values = []
        try:
            values += (float(field) for field in fields)
        except ValueError:
            values.append(-1.0)
        return x * sum(values)

    return [step(t(1), ["1", "2"]), step(t(1), ["5", "n/a"])]


@case
def equal_texts_are_not_one_object(jit):
    default = "mean of all"
    step = jit(lambda x, mode: x if mode is default else -x)
    return [step(t(1), mode) for mode in (default, " ".join(["mean", "of", "all"]), default, "sum")]


@case
def equal_rates_are_not_one_object(jit):
    default = 0.5
    step = jit(lambda x, rate: x if rate is default else -x)
    return [step(t(1), rate) for rate in (default, float("0.5"), default, 0.25, float("0.5"))]


@case
def changing_score_is_the_shared_nan(jit):
    step = jit(lambda x, score: x if score is np.nan else x * 2)
    return [step(t(1), score) for score in (0.1, 0.2, np.nan, float("nan"))]


@case(refused=True)
def best_score_is_compared_by_identity(jit):
    @jit
    def step(x):
        score = x.sum().item()
        best = score if score > 0 else 0.0
        return x * (best is score)

    return both_signs(step)


@case
def computed_numbers_are_looked_for(jit):
    step = jit(lambda x: (x[0].item() in [1.0, 3.0], [1000, -1000].index(int(x[0]) * 1000), int(x[0]) is int(x[1] / 2)))
    return both_signs(step)


@case(refused=True)
def enumerated_map_goes_on_after_an_error(jit):
    @jit
    def step(x):
        numbers = enumerate(map(float, ["a", "2"]))
        with contextlib.suppress(ValueError):
            next(numbers)
        return list(numbers)

    return step(t(1))


@case
def failed_map_is_dropped(jit):
    @jit
    def step(x, fields):
        try:
            return x * sum(map(float, fields))
        except ValueError:
            return x * sum(map(len, fields))

    return step(t(1), ["1"]), step(t(1), ["n/a"])


@case
def filter_takes_its_iterator_at_once(jit):
    data = Rewinding(1.0, 2.0, 3.0)

    @jit
    def step(x):
        kept = filter(None, data)
        next(data, None)
        return x * sum(kept)

    return both_signs(step)


@case
def zipped_iterator_goes_on_after_its_end(jit):
    class Epochs(Rewinding):
        def __next__(self):
            try:
                return super().__next__()
            except StopIteration:
                self.place = 0
                raise

    @jit
    def step(x):
        pairs = enumerate(Epochs(1.0, 2.0))
        return list(pairs), list(pairs)

    return step(t(1))


@case(refused=True)
def yield_stands_in_a_comprehension(jit):
    def doubled():
        yield [v * 2 for v in (yield)]

    @jit
    def step(x):
        g = doubled()
        next(g)
        return g.send([x])

    return outcome(step, t(1))


@case(refused=True)
def yield_stands_in_a_chained_comparison(jit):
    def inside():
        yield 0 < (yield) < 3

    @jit
    def step(x):
        g = inside()
        next(g)
        return g.send(1)

    return outcome(step, t(1))


@case(refused=True)
def map_is_ended_by_its_function(jit):
    @jit
    def step(x):
        try:
            return list(map(lambda it: next(it), [iter([1]), iter([])]))
        except Exception:
            return None

    return step(t(1))


@case
def attribute_hook_error_is_named(jit):
    class Config:
        def __getattr__(self, name):
            raise AttributeError(name)

    @jit
    def step(x):
        try:
            return Config().rate
        except AttributeError as error:
            return error.name

    return step(t(1))


@case(refused=True)
def classes_of_iterators(jit):
    step = jit(
        lambda x: [type(it).__name__ for it in (iter([1]), iter({}), iter({}.values()), reversed((1,)), iter((1,)))]
    )
    return step(t(1))


@case(full_graph=False)
def sorted_records_hold_nan(jit):
    class Trial:
        def __init__(self, name, score):
            self.name, self.score = name, score

        def __lt__(self, other):
            return self.score < other.score

    step = jit(lambda x: [trial.name for trial in sorted(Trial(i, x[i]) for i in range(4))])
    return [step(t(*v)) for v in ([3, 1, 2, 0], [3, 2, math.nan, 1])]


@case
def order_of_a_set_display(jit):
    return jit(
        lambda x: [
            list({8, 0, 16, 24, 32}),
            [k for k in {8, 0, 16, 24, 32}],
            list(set({40, 8, 16, 0, 24})),
            list({8, 0} | {16}),
        ]
    )(t(1))


def text_of(jit, fault):
    @jit
    def step(x):
        try:
            fault()
        except Exception as error:
            return x + 1, type(error).__name__, str(error)

    return step(t(1))


@case
def errors_are_worded_as_by_python(jit):
    faults = lambda: dict([(1, 2, 3)]), lambda: collections.deque()[0], lambda: divmod(1.0, 0), lambda: (1,).index(2)
    return [text_of(jit, fault) for fault in faults]


@case(refused=True)
def type_errors_are_read(jit):
    faults = (
        lambda: [*None],
        lambda: {**None},
        lambda: max([1, 2], keys=abs),
        lambda: filter(abs, 3),
        lambda: sum(["a"], ""),
        dataclasses.make_dataclass("Point", ["x"]),
    )
    return [text_of(jit, fault) for fault in faults]


@case(refused=True)
def type_error_is_read_through_sys(jit):
    @jit
    def step(x, size):
        try:
            height, width = size
        except TypeError:
            return str(sys.exc_info()[1])
        return x * height * width

    return step(t(1), 3)


@case
def size_is_a_number_or_a_pair(jit):
    @jit
    def step(x, size):
        try:
            height, width = size
        except TypeError:
            height = width = size
        return x * height * width

    return step(t(1), 3), step(t(1), (2, 5))


@case(full_graph=False)
def faults_of_the_program_are_worded_as_by_python(jit):
    def run(fault):
        try:
            return jit(fault)(paddle.full([10], 5))
        except (IndexError, ValueError) as error:
            return str(error)

    return [
        run(lambda x: (1, 2)[int(x[0])]),
        run(lambda x: collections.deque([1, 2])[int(x[0])]),
        run(lambda x: [1, 2].pop(int(x[0]))),
        run(lambda x: [v for v in x if v < 0].pop()),
        run(lambda x: [1, 2].index(int(x[0]))),
        run(lambda x: list(zip(x, range(9), strict=True))),
    ]


@case(full_graph=False)
def chosen_rank_holds_nan(jit):
    step = jit(lambda x: sorted(range(4), key=lambda i: x[i].item() if x[i] != 0 else 0))
    return [step(t(*v)) for v in ([3, 1, 2, 0], [3, 2, math.nan, 1])]
