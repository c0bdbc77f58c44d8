"""What a tensor holds beside its data, such as its name and its being a gradient, is state like any other."""

import copy

from jit.cases import array, case, tensor

import jitgraph as paddle


def with_gradient():
    w = tensor(array(3), grad=True)
    (w * w).sum().backward()
    return w


@case
def a_gradient_from_before_the_call_is_stopped(jit):
    w = with_gradient()

    @jit
    def f(x):
        before = w.grad.stop_gradient
        w.grad.stop_gradient = True
        return before, w.grad.stop_gradient, w.grad * x

    return [f(tensor(array(3))) for _ in range(3)], w.grad.stop_gradient


@case
def an_argument_is_a_gradient_on_some_calls(jit):
    f = jit(lambda x: (x.stop_gradient, x.requires_grad, x * 2))
    return [f(x) for x in (tensor(array(3)), with_gradient().grad, tensor(array(3)))]


@case
def an_argument_that_is_stopped_is_a_gradient_on_a_later_call(jit):
    @jit
    def f(x):
        x.stop_gradient = True
        return x * 2

    return [(f(x), x.stop_gradient) for x in (tensor(array(3)), with_gradient().grad)]


@case
def a_copy_is_named_after_a_name_that_was_just_set(jit):
    @jit
    def f(x):
        x.name = "first"
        return copy.deepcopy(x).name.split("_")[0], x * 2

    return [f(tensor(array(3))) for _ in range(2)]


@case
def arithmetic_on_a_mask(jit):
    return jit(lambda x: (abs(x), paddle.increment(x)))(tensor([False])), jit(lambda x: abs(x))(tensor([-1]))
