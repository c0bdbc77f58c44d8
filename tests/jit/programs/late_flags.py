"""What was computed from a tensor before its `stop_gradient` or its dtype was set."""

from jit.cases import case
from jit.steps import descend, run, signed, trainee

import jitgraph as paddle


@case
def argument_is_used_before_it_becomes_a_leaf(jit):
    @jit
    def energy(x):
        scale = x * 2
        x.stop_gradient = False
        return (scale * x).sum(), scale

    inputs, scales = signed(), []
    for x in inputs:
        total, scale = energy(x)
        total.backward()
        scales.append(scale.stop_gradient)
    return [x.grad for x in inputs], scales


def slope(x):
    head = x[:2]
    x.stop_gradient = False
    return paddle.grad((head * x[1:]).sum(), x)[0], head.stop_gradient


@case
def view_is_cut_before_an_argument_becomes_a_leaf(jit):
    return run(jit(slope), 2)


@case
def view_is_cut_before_a_result_becomes_a_leaf(jit):
    return run(jit(lambda x: slope(x * 2)), 2)


@case
def view_is_cut_before_a_weight_is_frozen(jit):
    net, _ = trainee()

    def score(x):
        row = net.weight[0]
        net.weight.stop_gradient = True
        total = (row * x[:2]).sum()
        net.weight.stop_gradient = False
        return total

    for total in run(jit(score), 2):
        total.backward()
    return net.weight.grad


@case(refused=True)
def layer_is_cast_in_the_step(jit):
    net, opt = trainee()

    def step(x):
        net.to(dtype="float64")
        loss = descend(net, opt, x.astype("float64"))
        net.to(dtype="float32")
        return loss

    return run(jit(step), 2), net.parameters()
