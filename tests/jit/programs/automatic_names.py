"""What a call makes is named as in eager mode, and tracing uses up no name."""

import contextlib
import copy
import functools

import numpy as np
from jit.cases import case, tensor
from jit.programs.kept_tensors import samples

import jitgraph as paddle

nn, X = paddle.nn, tensor([1.0, -2.0])


def numbers_from(first, layers):
    return [int(layer.full_name().rpartition("_")[2]) - int(first.full_name().rpartition("_")[2]) for layer in layers]


@case
def layers_that_are_returned_or_dropped(jit):
    first, step = nn.ReLU(), jit(lambda x: (nn.ReLU()(x), nn.ReLU()))
    return numbers_from(first, [*(step(X)[1] for _ in range(3)), nn.ReLU()])


@case
def parameters_are_named_after_their_new_layer(jit):
    first, make = nn.Linear(2, 2), jit(lambda x: (x + 1, nn.Linear(2, 2)))
    layers = [make(X)[1] for _ in range(3)]
    return numbers_from(first, layers), [layer.bias.name.replace(layer.full_name(), "") for layer in layers]


@case
def a_layer_that_a_branch_makes(jit):
    make = jit(lambda x: nn.Tanh() if x.sum() < 0 else None)
    return len({make(X).full_name() for _ in range(3)})


@case
def copies_and_results_have_names_of_their_own(jit):
    weight = nn.Linear(2, 2).weight
    step = jit(lambda x: (copy.deepcopy(weight), (x + 1).name))
    return [len({name for _ in range(3) for twin, own in [step(X)] for name in (twin.name, own)})]


@case
def a_new_tensor_and_an_old_one_have_two_names(jit):
    return jit(lambda x: list({t.name: t.sum() for t in (x.tanh(), x)}.values()))(X * 1)


@case
def strings_that_are_made_of_names_follow_them(jit):
    def fit(x):
        head = nn.Linear(2, 2)
        optimizer = paddle.optimizer.Adam(0.1, parameters=head.parameters())
        head(x).sum().backward()
        optimizer.step()
        return head.weight.name, next(iter(optimizer.state_dict())), f"{head.full_name()}/loss"

    step = jit(fit)
    found = [step(X) for _ in range(3)]
    return [(key.removeprefix(name), tag.removeprefix(name.partition(".")[0])) for name, key, tag in found]


@case(refused=True)
def a_new_name_is_printed(jit):
    return jit(lambda x: (print(nn.ReLU().full_name()), x + 1))(X)


@case
def layers_that_loops_and_branches_drop(jit):
    def relax(x, n):
        for _ in range(n):
            x = nn.Tanh()(x) if x.sum() < 0 else x - 1
        return x

    first, step, later = nn.Tanh(), jit(relax), []
    for n in 3, 0, 1:
        step(X, tensor(n))
        later.append(nn.Tanh())
    return numbers_from(first, later)


@case
def a_branch_makes_a_layer_before_another_is_made(jit):
    def f(x):
        early = nn.ReLU() if x.sum() < 0 else None
        if x.sum() < 0:
            x = nn.ReLU()(x)
        return early, nn.ReLU()

    first, step = nn.ReLU(), jit(f)
    return [numbers_from(first, filter(None, step(X * sign))) for sign in (1, -1, 1)]


@case
def a_loop_makes_layers_before_one_that_is_returned(jit):
    def f(x):
        while x.abs().sum() < 20:
            x = nn.Identity()(x) * 2
        return nn.Identity()

    first, step = nn.Identity(), jit(f)
    return numbers_from(first, [step(X), step(X * 4), nn.Identity()])


@case
def a_branch_makes_layers_in_another_order_than_it_returns_them(jit):
    def f(x):
        if x.sum() < 0:
            a, _, b = nn.ReLU(), nn.ReLU(), nn.ReLU()
            return [b, a]
        return [nn.ReLU(), nn.ReLU()]

    first, step = nn.ReLU(), jit(f)
    return [numbers_from(first, step(X * sign)) for sign in (1, -1, 1)]


@case(refused=True)
def a_layer_from_some_trip_of_a_loop_is_returned(jit):
    def f(x):
        last = None
        while x.abs().sum() < 20:
            last = nn.Identity()
            x = last(x) * 2
        return last

    first, step = nn.Identity(), jit(f)
    return numbers_from(first, [step(X), step(X * 4)])


@case
def a_path_makes_a_layer_and_raises(jit):
    def f(x):
        y = nn.Softsign()(x)
        if x.sum() < 0:
            raise ValueError("negative")
        return y

    first, step, later = nn.Softsign(), jit(f), []
    for sign in -1, 1, -1:
        with contextlib.suppress(ValueError):
            step(X * sign)
        later.append(nn.Softsign())
    return numbers_from(first, later)


@case(refused=True)
def a_callback_makes_a_layer_after_the_function(jit):
    def note(_):
        return len(nn.ReLU().full_name()) * 0.0

    def f(x):
        mine = nn.ReLU()
        np.apply_along_axis(note, 0, x.numpy())
        return mine

    first, step = nn.ReLU(), jit(f)
    return numbers_from(first, [*(step(x) for x in samples()), nn.ReLU()])


@case(refused=True)
def a_callback_names_a_tensor_after_the_function(jit):
    def number(row):
        return int(paddle.to_tensor(row).name.rpartition("_")[2])

    def f(x):
        name = (x + 1).name
        return name, np.apply_along_axis(number, 0, x.numpy())

    step = jit(f)
    return [int(later) - int(name.rpartition("_")[2]) for name, later in map(step, samples())]


@case(refused=True)
def a_callback_makes_a_layer_after_one_that_is_dropped(jit):
    def number(row):
        return int(nn.ReLU().full_name().rpartition("_")[2])

    first, step = number(0), jit(lambda x: np.apply_along_axis(number, 0, nn.ReLU()(x).numpy()))
    return [int(step(x)) - first for x in samples()]


@case(refused=True)
def a_cached_function_makes_a_layer(jit):
    @functools.cache
    def table(n):
        return nn.ReLU()(paddle.ones([2]) * n)

    first, step = nn.ReLU(), jit(lambda x: (x * table(int(x.sum())), nn.ReLU()))
    return numbers_from(first, [step(x)[1] for x in samples()])


@case(refused=True)
def a_callback_makes_a_layer_of_the_users(jit):
    class Block(nn.Layer):
        def __init__(self):
            super().__init__()
            self.act = nn.ReLU()

    def number(row):
        return int(Block().act.full_name().rpartition("_")[2])

    first, step = number(0), jit(lambda x: np.apply_along_axis(number, 0, nn.ReLU()(x).numpy()))
    return [int(step(x)) - first for x in samples()]
