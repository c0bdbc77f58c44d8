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


@case
def a_parameter_without_a_gradient_is_not_written(jit):
    heads = [fixed(paddle.nn.Linear(3, 2), seed) for seed in range(2)]
    optimizer = paddle.optimizer.Adam(0.1, parameters=[*heads[0].parameters(), *heads[1].parameters()])

    def step(x):
        (heads[0](x) if x.sum() < 0 else heads[1](x)).sum().backward()
        optimizer.step()
        return len(optimizer.state_dict())

    count = jit(step)(tensor(array(4, 3, low=0.1)))
    heads[0].weight.stop_gradient = True
    return count, len(optimizer.state_dict()), [head.weight.inplace_version for head in heads]


@case
def a_skipped_write_spoils_no_gradient(jit):
    weight, mask = tensor(array(3), grad=True), paddle.ones([3])

    def shrink(x):
        if x.sum() > 100:
            mask.scale_(0.5)

    loss = (weight * mask).sum()
    jit(shrink)(tensor(array(3)))
    return paddle.grad(loss, weight)


@case(refused=True)
def a_generator_that_is_left_writes_no_more(jit):
    def doublings(y):
        for _ in range(3):
            yield y.add_(y).sum()

    def grow(x):
        y = x * 1
        return any(total > 2 for total in doublings(y)), y

    return jit(grow)(tensor([1.0, 2.0]))


@case
def a_generator_may_write_to_what_it_has_just_made(jit):
    def find(x):
        for index, total in enumerate((x * k).scale_(2.0).sum() for k in range(3)):
            if total > 2:
                return index
        return -1

    return jit(find)(tensor([1.0, 2.0]))


@case
def a_generator_may_write_to_what_only_it_reads(jit):
    def halvings(x):
        y = x * 1
        for _ in range(4):
            yield y.scale_(0.5) * 1

    def find(x):
        for index, y in enumerate(halvings(x)):
            if y.sum() < 1:
                return index, y
        return -1, x

    step = jit(find)
    return [step(tensor([1.0, 2.0]) * scale) for scale in (1, 2, 50)]
