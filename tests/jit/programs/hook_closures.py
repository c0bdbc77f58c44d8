"""What a hook holds, when the caller takes the gradient after the call."""

import dataclasses
import functools
import types

from jit.cases import case
from jit.steps import signed

import jitgraph as paddle


def gradients(jit, make_hook, arguments):
    """All calls are made first, and each is then swept twice."""

    @jit
    def loss(x, argument):
        y = x * 2
        y.register_hook(make_hook(argument))
        return (y * y).sum()

    inputs = signed(grad=True)
    for total in [loss(*pair) for pair in zip(inputs, arguments)] * 2:
        total.backward(retain_graph=True)
    return [x.grad for x in inputs]


def scaled(factor, grad):
    return grad * factor


@case
def partial_holds_a_changing_number(jit):
    return gradients(jit, lambda factor: functools.partial(scaled, factor), [0.5, 1.5, 2.5])


@case
def partial_holds_an_argument(jit):
    return gradients(jit, lambda mask: functools.partial(paddle.multiply, y=mask), signed())


@case
def keyword_default_holds_an_argument(jit):
    stores = [[], [], []]
    return gradients(jit, lambda store: lambda grad, *, into=store: into.append(grad), stores), stores


@dataclasses.dataclass(slots=True)
class Tap:
    store: list

    def __call__(self, grad):
        self.store.append(grad)


@case
def slot_holds_an_argument(jit):
    stores = [[], [], []]
    return gradients(jit, Tap, stores), stores


@case
def context_holds_a_partial(jit):
    class Custom(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, rule):
            ctx.rule = rule
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return ctx.rule(grad)

    step, inputs = jit(lambda x, w: Custom.apply(x, functools.partial(scaled, w))), signed(grad=True)
    for pair in zip(inputs, signed()):
        step(*pair).sum().backward()
    return [x.grad for x in inputs]


@case
def each_call_has_its_own_state(jit):
    def make_hook(log):
        count, norms, total, settings = 0, [], paddle.zeros([3]), types.SimpleNamespace(gain=1)

        def hook(grad):
            nonlocal count
            count += 1
            settings.gain *= 2
            norms.append(grad.norm())
            log.append(count)
            return total.add_(grad) * count * settings.gain / sum(norms)

        return hook

    log = []
    return gradients(jit, make_hook, [log] * 3), log


@case
def hook_removes_itself(jit):
    @jit
    def squared(x):
        def hook(grad):
            handle.remove()
            return grad * 3

        y = x * 2
        handle = y.register_hook(hook)
        return y * y

    inputs = signed(grad=True)
    for x in inputs:
        result = squared(x)
        result.register_hook(lambda grad: grad * 2)
        result.sum().backward()
    return [x.grad for x in inputs]


@case
def hook_hands_out_its_record(jit):
    def make_hook(log):
        record = {"layer": "first"}

        def hook(grad):
            record["norm"] = grad.norm()
            log.append(record)

        return hook

    log = []
    return gradients(jit, make_hook, [log] * 3), log
