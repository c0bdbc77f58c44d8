"""Ways to call a step again and again, for the programs in programs/."""

import math

from jit.cases import array, fixed, tensor

import jitgraph as paddle


def _input(index):
    return tensor(array(3, seed=index, low=0.1) * (-1) ** index)


def signed(grad=False):
    """Vectors that are positive and negative in turn."""
    return [tensor(_input(index), grad=grad) for index in range(4)]


def run(step, count=5):
    """Its results on vectors that are positive and negative in turn."""
    return [step(_input(index)) for index in range(count)]


def counting(step, count=5):
    return [step(_input(index), index) for index in range(count)]


def changing(step, *changes):
    """Its result on one input, at first and after each change."""
    results = run(step, 1)
    for change in changes:
        change()
        results += run(step, 1)
    return results


def rescued(body):
    """A step whose program stops after `body` if the input is negative, so that the call starts again eagerly."""

    def step(x):
        result = body(x)
        try:
            return math.sqrt(x.sum().item()), result
        except ValueError:
            return 0.0, result

    return step


def trainee():
    net = fixed(paddle.nn.Linear(3, 2))
    return net, paddle.optimizer.SGD(0.1, parameters=net.parameters())


def descend(net, optimizer, x):
    loss = net(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss


def mlp():
    return fixed(paddle.nn.Sequential(paddle.nn.Linear(3, 4), paddle.nn.Tanh(), paddle.nn.Linear(4, 2)))


def two_layers():
    return fixed(paddle.nn.Linear(3, 3)), fixed(paddle.nn.Linear(3, 3), 4)


def adam(net):
    return paddle.optimizer.Adam(0.05, parameters=net.parameters())


def compiles(function):
    return len(function.explain().splitlines()) if hasattr(function, "explain") else 0
