"""Optimizers, clipping, metrics and layers, when only a run knows a size or which parameters have a gradient."""

import copy
import math
import tempfile

from jit.cases import array, case, fixed, tensor

import jitgraph as paddle
from jitgraph import nn
from jitgraph.nn import functional as F
from jitgraph.static import InputSpec


def batches():
    return [tensor(array(4, 3, seed=i, low=0.1) * (-1) ** i) for i in range(4)]


def experts():
    return fixed(nn.LayerList([nn.Linear(3, 2), nn.Linear(3, 2)]))


def routed(net, x):
    loss = (net[0](x) if x.sum() > 0 else net[1](x)).square().mean()
    loss.backward()
    return loss


def state(net):
    return [(p.numpy(), p.gradient()) for p in net.parameters()]


@case
def minimize_leaves_an_absent_gradient_absent(jit):
    net = experts()
    opt = paddle.optimizer.Momentum(0.1, parameters=net.parameters(), weight_decay=0.1)

    @jit
    def step(x):
        opt.minimize(routed(net, x), parameters=net[0].parameters())

    return [(step(x), state(net)) for x in batches()]


@case(refused=True)
def pairs_of_minimize_are_counted(jit):
    net = experts()
    opt = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    @jit
    def step(x):
        _, pairs = opt.minimize(routed(net, x))
        opt.clear_grad(False)
        return x * len(pairs)

    return [step(x) for x in batches()]


@case(refused=True)
def pairs_of_minimize_are_returned(jit):
    net = experts()
    opt = paddle.optimizer.SGD(0.1, parameters=net.parameters())
    step = jit(lambda x: opt.minimize(routed(net, x)))
    return [len(step(x)[1]) for x in batches()]


@case
def pairs_of_minimize_are_ignored_in_a_loop(jit):
    net = experts()
    opt = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    @jit
    def step(x, n):
        for _ in range(n):
            _, _pairs = opt.minimize(routed(net, x))
            opt.clear_grad(False)

    return [(step(x, tensor(2)), state(net)) for x in batches()]


@case
def pairs_of_minimize_are_all_there_after_a_loop(jit):
    net = fixed(nn.Linear(3, 3))
    opt = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    @jit
    def step(x, n):
        for _ in range(n):
            x = net(x)
        loss = x.square().mean()
        loss.backward()
        total = sum(grad.sum() for _, grad in opt.minimize(loss)[1])
        opt.clear_grad(False)
        return total

    return [step(x, tensor(2)) for x in batches()]


@case
def least_norm_passes_over_absent_gradients(jit):
    net = experts()

    @jit
    def step(x):
        net.clear_gradients(False)
        routed(net, x)
        return nn.utils.clip_grad_norm_(net.parameters(), 0.1, -math.inf)

    return [(step(x), state(net)) for x in batches()]


@case
def labels_shrink_to_one_column(jit):
    f = jit(lambda x: paddle.metric.accuracy(x, (x > 0).astype("int64")))
    return [f(tensor(array(5, width))) for width in (2, 3, 4, 1)]


@case
def slopes_shrink_to_one(jit):
    f = jit(lambda x, slopes: F.prelu(x, slopes))
    return [f(tensor(array(2, width)), tensor(array(count))) for width, count in [(2, 2), (3, 3), (4, 4), (5, 1)]]


@case(full_graph=False)
def padding_to_a_length_also_cuts(jit):
    f = jit(lambda x: F.pad(x, [0, 5 - x.shape[0], 0, 0]), input_spec=[InputSpec([None, 3])])
    return [f(tensor(array(rows, 3))) for rows in (2, 7, 5)]


@case(refused=True)
def checkpoint_is_read_inside(jit):
    net = fixed(nn.Linear(3, 2))
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/net.pdparams"
        paddle.save(fixed(nn.Linear(3, 2), seed=5).state_dict(), path)

        @jit
        def step(x):
            net.set_state_dict(paddle.load(path))
            return net(x).detach()

        return [step(x) for x in batches()]


@case(refused=True)
def optimizer_is_restored_inside(jit):
    net = experts()
    opt = paddle.optimizer.Adam(0.1, parameters=net.parameters())
    opt.minimize(routed(net, batches()[0]))
    saved = copy.deepcopy(opt.state_dict())

    @jit
    def step(x):
        opt.set_state_dict(saved)
        opt.minimize(routed(net, x))

    return [(step(x), state(net)) for x in batches()]


@case(refused=True)
def own_clipper_counts_the_gradients(jit):
    net = experts()
    optimizer = paddle.optimizer.SGD(
        0.1, net.parameters(), grad_clip=lambda pairs: [(p, g / len(pairs)) for p, g in pairs]
    )

    @jit
    def step(x):
        routed(net, x)
        optimizer.step()
        optimizer.clear_grad(False)

    return [step(x) for x in batches()], state(net)
