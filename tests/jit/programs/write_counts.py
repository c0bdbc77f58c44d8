"""A tensor counts the writes of the path taken, and an optimizer knows from them whether it has stepped."""

from jit.cases import array, case, fixed, tensor

import jitgraph as paddle


@case
def writes_to_an_argument_and_a_result(jit):
    def bump(x, n):
        y = x * 1
        y.add_(x)
        x.scale_(2.0)
        if x.sum() > 0:
            x[0] = 1.0
        for _ in range(n):
            x[1:].scale_(0.5)
            y.add_(x)
        return y

    step, found = jit(bump), []
    for sign, n in (1, 2), (-1, 0), (-1, 3):
        x = tensor([1.0, 2.0, 3.0]) * sign
        found += [step(x[:], tensor(n)).inplace_version, x.inplace_version, x]
    return found


@case
def a_write_that_the_path_skips(jit):
    def clamp(x):
        if x.max() > 1:
            x.clip_(max=1.0)

    step, xs = jit(clamp), [tensor([0.5]), tensor([2.0])]
    return [(step(x), x, x.inplace_version) for x in xs]


def skipping(optimizer_class):
    net = fixed(paddle.nn.Linear(3, 2))
    optimizer = optimizer_class(0.1, parameters=net.parameters())

    def step(x):
        if x.sum() < 0:
            net(x).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()

    return step, optimizer, [tensor(array(4, 3, low=0.1) * sign) for sign in (1, 1, -1, 1)]


@case
def an_optimizer_has_no_state_until_a_step_is_taken(jit):
    found = []
    for kind in paddle.optimizer.Adam, paddle.optimizer.Momentum:
        step, optimizer, batches = skipping(kind)
        step = jit(step)
        found += [(step(x), [item.clone() for item in optimizer.state_dict().values()]) for x in batches]
    return found


@case(full_graph=False)
def its_state_is_read_after_a_step_that_may_be_skipped(jit):
    step, optimizer, batches = skipping(paddle.optimizer.Adam)
    count = jit(lambda x: (step(x), len(optimizer.state_dict())))
    return [count(x) for x in batches]


@case
def its_state_is_read_on_the_side_that_does_not_step(jit):
    net = fixed(paddle.nn.Linear(3, 2))
    optimizer = paddle.optimizer.Adam(0.1, parameters=net.parameters())

    def step(x):
        if x.sum() < 0:
            net(x).mean().backward()
            optimizer.step()
            return -1
        return len(optimizer.state_dict())

    step = jit(step)
    return [step(tensor(array(4, 3, low=0.1) * sign)) for sign in (1, -1, 1)]
