"""Ordinary training code, which must compile, and only a few times."""

import collections
import contextlib
import functools
import logging
import operator
import os
from unittest import mock

import numpy as np
from jit.cases import array, case, fixed, tensor
from jit.steps import compiles

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

X = array(2, 3, seed=1)
Y = array(2, 3, seed=2)
POSITIVE = np.abs(X) + 0.5


# One program serves a whole run


@case
def numpy_float32_schedule_compiles_a_few_times(jit):
    def f(x, weight):
        return (x * weight).sum()

    compiled = jit(f)
    return [compiled(tensor(X), w) for w in np.linspace(0, 1, 12, dtype="float32")], compiles(compiled) <= 4


@case
def columns_of_a_numpy_batch_compile_a_few_times(jit):
    def f(batch):
        return (paddle.to_tensor(batch[:, :2]).sum(axis=1) - paddle.to_tensor(batch[:, 2])).square().mean()

    compiled = jit(f)
    return [compiled(array(4, 3, seed=seed)) for seed in range(12)], compiles(compiled) <= 4


@case
def log_keyed_by_step_compiles_a_few_times(jit):
    losses = {}

    def f(x, step):
        losses[step] = (x * step).sum()

    compiled = jit(f)
    for step in range(12):
        compiled(tensor(X), step)
    return losses, compiles(compiled) <= 5


# Ordinary code compiles


@case
def optimizer_state_keyed_by_parameter(jit):
    linear = fixed(nn.Linear(3, 3))
    velocity = {p: paddle.zeros_like(p) for p in linear.parameters()}

    def step(x):
        linear(x).sum().backward()
        for p in linear.parameters():
            velocity[p] = velocity[p] * 0.9 + p.grad

    compiled = jit(step)
    compiled(tensor(X))
    compiled(tensor(Y))
    return list(velocity.values())


@case
def batch_in_a_user_dict(jit):
    def f(batch):
        return {name: value * batch.get("weight", 1.0) for name, value in batch.items()}

    return jit(f)(collections.UserDict(x=tensor(X), y=tensor(Y)))


@case
def dict_values_as_an_argument(jit):
    def total(losses):
        return sum(loss.mean() for loss in losses)

    return jit(total)({"residual": tensor(X), "boundary": tensor(Y)}.values())


@case
def least_recently_used_order_is_updated(jit):
    cache = collections.OrderedDict(a=tensor(X), b=tensor(Y))

    def f(name):
        cache.move_to_end(name)
        return cache[name] * 2

    return jit(f)("a"), list(cache)


@case
def item_appended_to_a_history(jit):
    history = []

    def f(x):
        loss = (x * x).mean()
        history.append(loss.item())
        return loss

    compiled = jit(f)
    return compiled(tensor(X)), compiled(tensor(Y)), history


@case
def debug_logging_that_is_switched_off(jit):
    logger = logging.getLogger("fidelity")

    def f(x):
        logger.debug("input of shape %s", x.shape)
        return x * 2

    return jit(f)(tensor(X))


@case
def environment_variable_is_read_on_every_call(jit):
    def f(x):
        return x * 2 if os.environ.get("FIDELITY_FAST") == "1" else x + 1

    compiled = jit(f)
    first = compiled(tensor(X))
    with mock.patch.dict(os.environ, FIDELITY_FAST="1"):
        return first, compiled(tensor(X))


@case
def masks_combined_with_operator_functions(jit):
    def f(x):
        mask = functools.reduce(operator.and_, [x > -0.9, x < 0.4])
        return list(map(operator.methodcaller("sum"), [x, x * mask.astype("float32")]))

    return jit(f)(tensor(X))


@case
def exit_stack_enters_no_grad_on_request(jit):
    def f(x, frozen):
        with contextlib.ExitStack() as stack:
            if frozen:
                stack.enter_context(paddle.no_grad())
            return x * 2

    compiled = jit(f)
    return [compiled(tensor(X, grad=True), frozen).stop_gradient for frozen in (True, False)]


@case
def plateau_schedule_inside_the_step(jit):
    linear = fixed(nn.Linear(3, 3))
    schedule = paddle.optimizer.lr.ReduceOnPlateau(0.1, patience=0, threshold=0.5)
    optimizer = paddle.optimizer.SGD(schedule, parameters=linear.parameters())

    def step(x):
        loss = linear(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step(loss)
        return loss

    compiled = jit(step)
    return [compiled(tensor(X)) for _ in range(4)], schedule.last_lr


@case(refused=True)
def squeeze_of_nonzero(jit):
    def f(x):
        return paddle.nonzero(x > 0).squeeze()

    compiled = jit(f)
    return compiled(tensor([1.0, 2.0, -1.0])), compiled(tensor([1.0, -2.0, -1.0]))


@case
def tally_in_a_numpy_array_from_outside(jit):
    calls_by_rows = np.zeros(4, "int64")

    def f(x):
        calls_by_rows[x.shape[0]] += 1
        return x * 2

    compiled = jit(f)
    return compiled(tensor(X)), compiled(tensor(Y)), calls_by_rows
