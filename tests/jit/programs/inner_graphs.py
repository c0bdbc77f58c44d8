"""A hook or PyLayer that runs after the call, and takes a gradient for a leaf that the function made."""

import functools

from jit.cases import case, fixed
from jit.steps import signed

import jitgraph as paddle
from jitgraph import nn


def gradients(jit, loss):
    """All calls are made before any is swept, so each must have leaves of its own."""
    net, inputs = fixed(nn.Linear(3, 3)), signed(grad=True)
    step = jit(functools.partial(loss, net))
    for total in [step(x) for x in inputs]:
        total.backward()
    return [x.grad for x in (*inputs, *net.parameters())]


def leaf_of(x):
    leaf = x.detach()
    leaf.stop_gradient = False
    return leaf


def hooked(hook, net, x):
    z = net(x).tanh()
    leaf = leaf_of(z)
    z.register_hook(functools.partial(hook, leaf, net(leaf).tanh()))
    return z.square().sum()


def solve(leaf, image, grad):
    total = grad
    for _ in range(3):
        total = paddle.grad(image, leaf, total, retain_graph=True)[0] + grad
    return total


def pull(leaf, image, grad):
    image.backward(grad)
    return leaf.grad


class Taped(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, net, rule):
        with paddle.enable_grad():
            ctx.leaf, ctx.rule = leaf_of(x), rule
            ctx.image = net(ctx.leaf).tanh()
        return ctx.image.detach()

    @staticmethod
    def backward(ctx, grad):
        return ctx.rule(ctx.leaf, ctx.image, grad)


@case
def equilibrium_hook_solves_for_the_gradient(jit):
    return gradients(jit, functools.partial(hooked, solve))


@case
def hook_calls_backward(jit):
    return gradients(jit, functools.partial(hooked, pull))


@case
def hook_allows_an_unused_leaf(jit):
    def hook(leaf, image, grad):
        return paddle.grad(image, leaf, grad, allow_unused=True)[0]

    return gradients(jit, functools.partial(hooked, hook))


@case
def hook_reads_the_flags_of_a_leaf(jit):
    def hook(leaf, image, grad):
        return grad * (1 + leaf.stop_gradient + 2 * image.stop_gradient)

    return gradients(jit, functools.partial(hooked, hook))


@case
def hook_adds_to_a_gradient_from_the_call(jit):
    def loss(net, x):
        z, leaf = net(x).tanh(), leaf_of(x)
        leaf.square().sum().backward()
        z.register_hook(functools.partial(pull, leaf, leaf.sin()))
        return z.sum()

    return gradients(jit, loss)


@case
def inner_leaf_has_a_hook(jit):
    def loss(net, x):
        z, leaf = net(x).tanh(), leaf_of(x)
        leaf.register_hook(lambda grad: grad * z.detach())
        z.register_hook(functools.partial(pull, leaf, leaf.sin()))
        return z.sum()

    return gradients(jit, loss)


@case
def py_layer_keeps_a_graph_for_grad(jit):
    return gradients(jit, lambda net, x: Taped.apply(x * 2, net, solve).sum())


@case
def py_layer_keeps_a_graph_for_backward(jit):
    return gradients(jit, lambda net, x: Taped.apply(x * 2, net, pull).sum())


@case
def py_layer_keeps_a_graph_on_each_trip(jit):
    def loss(net, x):
        for _ in range((x > 0).sum() + 2):
            x = Taped.apply(x, net, pull)
        return x.sum()

    return gradients(jit, loss)


@case
def py_layer_keeps_a_graph_in_a_branch(jit):
    return gradients(jit, lambda net, x: (Taped.apply(x, net, pull) if x.sum() > 0 else net(x)).sum())


@case
def inner_graph_serves_a_second_derivative(jit):
    net, inputs = fixed(nn.Linear(3, 3)), signed(grad=True)
    step = jit(functools.partial(hooked, solve, net))
    for x in inputs:
        paddle.grad(step(x), x, create_graph=True)[0].square().sum().backward()
    return [x.grad for x in (*inputs, *net.parameters())]
