"""Values with more to them than their items or `==` show, and compiled functions in the place of plain ones."""

import collections
import datetime
import decimal
import functools
import weakref

import numpy as np
from jit.cases import case, tensor
from jit.steps import changing, run, signed


class Pair(collections.namedtuple("Pair", "a b")):
    tag = "plain"


@case
def tuple_has_attributes(jit):
    def step(x):
        pair = Pair(x, x * 2)
        if x.sum() > 0:
            pair = Pair(x * 3, x)
            pair.tag = "scaled"
        return pair, pair.tag

    return [(pair.a, pair.tag, tag) for pair, tag in run(jit(step), 2)]


@case(refused=True)
def chosen_tuple_gets_an_attribute(jit):
    first, second = Pair(1, 2), Pair(3, 4)

    def mark(x):
        (first if x.sum() > 0 else second).tag = "used"
        return x

    return run(jit(mark), 1), first.tag, second.tag


@case
def ordered_dict_has_attributes(jit):
    def step(x):
        state = collections.OrderedDict(w=x)
        if x.sum() > 0:
            state = collections.OrderedDict(w=x * 2)
            state._metadata = 2
        return state["w"], getattr(state, "_metadata", 1)

    return run(jit(step), 2)


@case(refused=True)
def chosen_tuple_is_compared_with_a_sentinel(jit):
    empty = 0.5, signed()[0]

    def step(x):
        state = empty
        if x.sum() > 0:
            state = 1.5, x * 2
        return x * 0 if state is empty else state[1]

    return run(jit(step), 2)


@case
def tuple_is_the_same_on_every_path(jit):
    default = 1, 1

    def step(x):
        stride = default
        if x.sum() > 0:
            x, stride = x * 2, default
        return x + (stride is default)

    return run(jit(step), 2)


@case
def chosen_tuple_is_returned_itself(jit):
    state = tuple(signed()[:2])
    return [result is state for result in run(jit(lambda x: (x, x * 2) if x.sum() > 0 else state), 2)]


def on_each(step, *values):
    return [step(signed()[0], value) for value in values]


@case
def one_moment_in_several_zones(jit):
    noon = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)
    there = noon.astimezone(datetime.timezone(datetime.timedelta(hours=2)))
    return on_each(jit(lambda x, moment: x * moment.hour), noon, there)


@case
def one_duration_in_several_units(jit):
    return on_each(jit(lambda x, span: x * int(span.astype("int64"))), np.timedelta64(1, "m"), np.timedelta64(60, "s"))


@case
def one_decimal_with_several_places(jit):
    return on_each(jit(lambda x, tick: x * tick.as_tuple().exponent), decimal.Decimal("0.1"), decimal.Decimal("0.10"))


@case
def decimal_precision_changes(jit):
    with decimal.localcontext() as context:
        return changing(jit(lambda x: x * float(decimal.Decimal(2) / 3)), lambda: setattr(context, "prec", 1))


@case
def members_of_a_frozenset_change(jit):
    class Term:
        weight, uses = 2.0, 0

    group = frozenset({term := Term()})

    def step(x):
        for member in group:
            member.uses += 1
            x = x * member.weight
        return x

    return changing(jit(step), lambda: None, lambda: setattr(term, "weight", 3.0)), term.uses


@case
def object_changes_its_class(jit):
    class Warm:
        def __call__(self, x):
            return x * 0.1

        def twice(self, x):
            return self(self(x))

    class Hot(Warm):
        def __call__(self, x):
            return x * 2

    owner = Warm()
    whole, method = jit(owner), jit(owner.twice)
    return changing(lambda x: (whole(x), method(x)), lambda: setattr(owner, "__class__", Hot))


@case
def plain_function_has_attributes(jit):
    def plain(self, x):
        return x * 2

    plain.order = 2

    class Solver:
        step = jit(plain)

    solver = Solver()
    step = jit(lambda x: solver.step(x) * solver.step.order + Solver.step.order)
    return changing(step, lambda: setattr(plain, "order", 3)), solver.step.order


@case
def method_is_registered_as_a_callback(jit):
    class Model:
        @jit
        def step(self, x):
            return x * 2

    model = Model()
    steps = {model.step, model.step, Model().step}
    return len(steps), model.step in steps, run(weakref.WeakMethod(model.step)(), 1)


@case
def method_is_under_a_decorator_class(jit):
    class Timed:
        def __init__(self, function):
            self.function = function

        def __get__(self, instance, owner=None):
            return functools.partial(self, instance)

        def __call__(self, *args):
            return self.function(*args)

    class Model:
        gain = 2.0

        @jit
        @Timed
        def step(self, x):
            return x * self.gain

    return run(Model().step, 2)


@case
def a_chosen_tuple_is_looked_for_among_those_that_it_was_chosen_from(jit):
    narrow, wide = (1, 2), (3, 4)
    step = jit(lambda x: x * 2 if (narrow if x.sum() > 0 else wide) in [(5, 6), wide] else x)
    return [step(tensor([sign])) for sign in (1.0, -1.0)]
