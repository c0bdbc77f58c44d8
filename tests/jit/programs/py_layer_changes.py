"""`backward` sees what is on `ctx` as it is by then, after the function, the caller or a sweep has changed it."""

import collections
import types

import numpy as np
from jit.cases import array, case, tensor

import jitgraph as paddle


def scaling(factor, hold=lambda x, given: given):
    """A PyLayer that scales the gradient by the `factor` of what it holds."""

    class Scale(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, given=None):
            ctx.held = hold(x, given)
            return x * 1

        @staticmethod
        def backward(ctx, g):
            return g * factor(ctx.held)

    return Scale.apply


total, total_of_values, last = scaling(sum), scaling(lambda held: sum(held.values())), scaling(lambda held: held.pop())


def samples(count=3):
    return [tensor(array(3, seed=seed, low=0.1) * (-1) ** seed, grad=True) for seed in range(count)]


def outside(jit, function, sweeps=1):
    step, found = jit(function), []
    for x in samples():
        y = step(x, tensor(2)).sum()
        found += [paddle.grad(y, x, retain_graph=True) for _ in range(sweeps)]
    return found


def inside(jit, function, sweeps=1):
    def slopes(x, n):
        y = function(x, n).sum()
        return [paddle.grad(y, x, retain_graph=True) for _ in range(sweeps)]

    step = jit(slopes)
    return [step(x, tensor(2)) for x in samples()]


def both(jit, function, sweeps=1):
    return outside(jit, function, sweeps), inside(jit, function, sweeps)


def once(apply):
    return lambda x, n: apply(x.sin())


def repeated(apply):
    def repeat(x, n):
        for _ in range(n):
            x = apply(x.sin())
        return x

    return repeat


@case
def a_list_grows_afterwards(jit):
    def f(x, n):
        history = [x.detach()]
        for _ in range(3):
            x = total(x, history)
            history.append(x.detach())
        return x

    return both(jit, f)


@case
def a_nested_list_and_a_number_change_afterwards(jit):
    nested = scaling(lambda held: sum(held["terms"]))

    def f(x, n):
        first, second = {"terms": [x.detach()]}, {"scale": x.sum().item()}
        y = nested(x, first) + total_of_values(x, second)
        first["terms"].append(2.0)
        second["scale"] = 3.0
        return y

    return both(jit, f)


@case
def a_list_changes_after_a_branch_and_a_loop(jit):
    def f(x, n):
        terms = [x.detach()]
        x = total(x, terms) if x.sum() > 0 else x * 5
        for _ in range(n):
            x = total(x, terms)
        terms.append(2.0)
        return x

    return both(jit, f)


@case
def a_branch_changes_a_list(jit):
    def f(x, n):
        terms = [x.detach()]
        y = total(x, terms)
        if x.sum() > 0:
            terms[0] = x.detach() * 3
        return y

    return both(jit, f)


@case
def each_trip_changes_its_list(jit):
    def trip(x):
        terms = [x.detach()]
        y = total(x, terms)
        terms.append(2.0)
        return y

    return outside(jit, repeated(trip))


@case(refused=True)
def a_loop_counts_in_a_dict(jit):
    def f(x, n):
        state = {"count": 1.0}
        for _ in range(n):
            x = total_of_values(x, state)
            state["count"] = state["count"] + 1
        return x

    return outside(jit, f)


@case(refused=True)
def a_list_that_a_branch_chose_changes(jit):
    def f(x, n):
        if x.sum() > 0:
            terms = [x.detach()]
            y = total(x, terms)
        else:
            terms, y = [x.detach() * 2], x * 5
        terms[0] = x.detach() * 7
        return y

    return outside(jit, f)


@case
def a_hook_changes_a_list(jit):
    def f(x, n):
        terms = [x.detach()]
        y = total(x, terms).sin()
        y.register_hook(lambda g: terms.append(2.0))
        return y * 2

    return both(jit, f)


@case
def two_take_from_one_list(jit):
    def pair(x):
        factors = [x.detach() * k for k in range(1, 5)]
        return last(last(x, factors), factors)

    return both(jit, once(pair), sweeps=2), outside(jit, repeated(pair), sweeps=2)


@case
def tensors_are_written_afterwards(jit):
    class Tanh(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, mask):
            ctx.mask, ctx.y = mask, x.tanh()
            return ctx.y

        @staticmethod
        def backward(ctx, g):
            return g * (1 - ctx.y**2) * ctx.mask

    def f(x, n):
        mask = x.detach() * 2
        y = Tanh.apply(x, mask)
        mask[0] = 9.0
        return y.scale_(2.0)

    return both(jit, f)


@case(refused=True)
def the_caller_changes_a_returned_list(jit):
    def f(x):
        terms = [x.detach()]
        return total(x, terms), terms

    step, found = jit(f), []
    for x in samples():
        y, terms = step(x)
        terms.append(2.0)
        found += paddle.grad(y.sum(), x)
    return found


@case
def the_caller_changes_its_numbers(jit):
    by_name, listed = {"scale": 1.0}, [tensor(2.0), 1.0]
    step, found = jit(lambda x: total_of_values(x, by_name) + total(x, listed)), []
    for x in samples(4):
        y = step(x)
        by_name["scale"] += 1
        listed[1] += 2
        found += paddle.grad(y.sum(), x)
    return found


@case
def forward_counts_in_an_outside_dict(jit):
    def count(x, state):
        state["calls"] += 1.0
        return state["calls"]

    counted, state = scaling(lambda calls: calls, count), {"calls": 0.0}
    step = jit(lambda x: counted(x, state))
    return [paddle.grad(step(x).sum(), x) for x in samples(5)], state


@case
def backward_takes_from_an_outside_set(jit):
    factors = set(range(1, 9))
    return outside(jit, lambda x, n: last(x, factors)), factors


def tick(state):
    state.count += 1
    return state.count


def counter(x, given):
    calls = []
    return lambda: calls.append(1) or len(calls)


CHANGING = [
    scaling(lambda held: held["factors"].pop(), lambda x, _: {"factors": [x * 2, x, 3.0, x * 4]}),
    scaling(lambda held: held.pop(), lambda x, _: collections.deque([x * 2, 3.0, x * 4])),
    scaling(lambda held: held.pop(), lambda x, _: {2, 3, 4}),
    scaling(lambda held: float(np.add(held, 1, out=held)[0]), lambda x, _: np.ones(1)),
    scaling(tick, lambda x, _: types.SimpleNamespace(count=1.0)),
    scaling(lambda held: held(), counter),
]


@case
def later_sweeps_see_what_backward_changed(jit):
    return [both(jit, once(apply), sweeps=3) for apply in CHANGING]


@case
def later_sweeps_see_what_each_trip_changed(jit):
    return [outside(jit, repeated(apply), sweeps=3) for apply in CHANGING]


@case
def later_sweeps_see_what_the_hook_of_each_trip_changed(jit):
    def hooked(x):
        count = counter(x, None)
        x.register_hook(lambda g: g * count())
        return x * 2

    return outside(jit, repeated(hooked), sweeps=3)


@case
def a_sweep_inside_and_then_one_outside(jit):
    def sweeping(apply):
        def f(x, n):
            y = apply(x.sin())
            return y * paddle.grad(y.sum(), x, retain_graph=True)[0]

        return f

    return [outside(jit, sweeping(apply)) for apply in CHANGING]


@case
def a_second_sweep_is_differentiated(jit):
    (x,) = samples(1)
    y = jit(scaling(lambda held: held.pop(), lambda x, _: [x, x]))(x).sum()
    first, (second,) = paddle.grad(y, x, retain_graph=True), paddle.grad(y, x, create_graph=True)
    return first, paddle.grad((second * x).sum(), x)


@case
def the_gradient_of_a_loop_is_differentiated(jit):
    f = repeated(scaling(lambda held: held.scale, lambda x, _: types.SimpleNamespace(scale=2.0)))
    return outside(jit, lambda x, n: paddle.grad(f(x, n).sum(), x, create_graph=True)[0])


@case(refused=True)
def backward_computes_with_numpy_in_a_loop(jit):
    return inside(jit, repeated(scaling(lambda held: held.max(), lambda x, _: x.numpy())))


@case(refused=True)
def a_hook_computes_with_numpy_in_a_loop(jit):
    def hooked(x):
        x.register_hook(lambda g: paddle.to_tensor(np.sort(g.numpy())))
        return x * 2

    return inside(jit, repeated(hooked))


def changed_by_the_caller(step, change):
    found = []
    for x in samples():
        scale = x.detach() * 2
        y, returned = step(x, scale)
        change(scale, returned)
        found += paddle.grad(y.sum(), x)
    return found


@case
def the_caller_writes_to_a_tensor_on_ctx(jit):
    apply = scaling(lambda held: held)
    argument = jit(lambda x, scale: (apply(x, scale), None))
    result = jit(lambda x, scale: (apply(x, half := scale / 2), half))
    return [
        changed_by_the_caller(argument, lambda scale, _: scale.scale_(3.0)),
        changed_by_the_caller(argument, lambda scale, _: scale.set_value(scale + 1)),
        changed_by_the_caller(argument, lambda scale, _: scale[:1].zero_()),
        changed_by_the_caller(result, lambda _, half: half.scale_(3.0)),
        changed_by_the_caller(result, lambda scale, _: scale.scale_(3.0)),
    ]
