"""Cleared gradients that a step fills, and also reaches under another name."""

from jit.cases import case, tensor
from jit.steps import run, trainee

import jitgraph as paddle


def cleared():
    net, opt = trainee()
    net(paddle.ones([3])).sum().backward()
    opt.clear_grad()
    return net, opt


@case
def listed_gradients_are_read_after_backward(jit):
    net, opt = cleared()
    grads = [p.grad for p in net.parameters()]

    def step(x):
        net(x).sum().backward()
        norm = sum(grad.square().sum() for grad in grads)
        opt.step()
        opt.clear_grad()
        return norm

    return run(jit(step), 3), net.parameters()


@case
def view_of_a_gradient_is_read_after_backward(jit):
    net, _ = cleared()
    flat = net.weight.grad.reshape([-1])

    def step(x):
        net(x).sum().backward()
        return flat * 1

    return run(jit(step), 3)


@case
def later_argument_is_the_gradient(jit):
    net, opt = cleared()

    @jit
    def step(x, total):
        net(x).sum().backward()
        return total * 1

    first = step(tensor([1.0, 2.0, 3.0]), paddle.zeros([3, 2]))
    opt.clear_grad()
    return first, step(tensor([3.0, 2.0, 1.0]), net.weight.grad)


@case(full_graph=False)
def an_argument_that_is_written_turns_out_to_be_the_cleared_gradient(jit):
    w = tensor([1.0, 2.0], True)
    (w * w).sum().backward()
    w.clear_gradient()

    def step(buffer):
        (w * w).sum().backward()
        buffer.scale_(0.5)
        return buffer * 1

    step, found = jit(step), []
    for buffer in tensor([3.0, 4.0]), w.grad:
        found += [step(buffer), w.grad.clone()]
        w.clear_gradient()
    return found
