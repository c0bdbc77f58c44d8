"""`stop_gradient`, set under a tensor condition or in a loop on tensors."""

import types

from jit.cases import array, case, tensor
from jit.steps import adam, descend, mlp, run, signed, two_layers

import jitgraph as paddle


@case(refused=True)
def stop_gradient_set_on_one_of_two(jit):
    def f(x):
        if x.sum() > 0:
            t = x * 2
            r = [t, t]
        else:
            r = [x * 3, x * 4]
        r[1].stop_gradient = True
        return r[0] * 1

    x = tensor(array(3, low=0.1), grad=True)
    g = jit(f)
    return [g(x * s).stop_gradient for s in (1, -1)]


@case(refused=True)
def stop_gradient_set_on_a_chosen_parameter(jit):
    a, b = two_layers()

    def f(x):
        w = a.weight if x.sum() > 0 else b.weight
        w.stop_gradient = True

    run(jit(f), 1)
    return a.weight.stop_gradient, b.weight.stop_gradient


@case
def langevin(jit):
    def f(x, n):
        for _ in range(n):
            x.stop_gradient = False
            (g,) = paddle.grad(x.square().sum(), x)
            x = (x - 0.1 * g).detach()
        return x

    x = tensor(array(3))
    return jit(f)(x, paddle.to_tensor(3)), x.stop_gradient


@case(full_graph=False)
def langevin_while(jit):
    def f(x):
        path = []
        while x.abs().max() > 0.3:
            x.stop_gradient = False
            (g,) = paddle.grad(x.square().sum(), x)
            x = (x - 0.1 * g).detach()
            path.append(x.sum().item())
        return x, path

    g = jit(f)
    xs = [tensor(array(3)), tensor(array(3) / 9), tensor(array(3, seed=4))]
    return [(g(x), x.stop_gradient) for x in xs]


@case
def langevin_on_a_copy(jit):
    def f(x, n):
        x = x.detach()
        path = []
        for _ in range(n):
            x.stop_gradient = False
            (g,) = paddle.grad(x.square().sum(), x)
            x = x - 0.1 * g
            x.stop_gradient = True
            path.append(x.clone())
        return x, paddle.stack(path)

    x = tensor(array(3))
    return jit(f)(x, paddle.to_tensor(3)), x.stop_gradient


@case
def state_is_cut_after_the_loop(jit):
    net, _ = two_layers()
    s = types.SimpleNamespace(h=paddle.zeros([3]))

    def f(x):
        h, outs = s.h, []
        for _ in range(x.argmax() + 1):
            h = net(h + x).tanh()
            outs.append(h)
        loss = paddle.stack(outs).sum()
        loss.backward()
        h.stop_gradient = True
        s.h = h
        return loss.item()

    return run(jit(f)), net.weight.grad


@case
def flag_set_in_a_branch(jit):
    def f(x):
        if x.sum() > 0:
            x.stop_gradient = False
            return paddle.grad(x.square().sum(), x)[0]
        return x * 0

    g = jit(f)
    return [(g(x), x.stop_gradient) for x in signed()]


@case(refused=True)
def frozen_in_a_branch(jit):
    def f(x):
        if x.sum() > 0:
            x.stop_gradient = True
        return x * 2

    g = jit(f)
    return [(g(x).stop_gradient, x.stop_gradient) for x in signed(True)]


@case
def layer_frozen_by_the_loss(jit):
    net = mlp()
    opt = adam(net)

    def f(x):
        loss = descend(net, opt, x)
        if loss < 0.1:
            for p in net[0].parameters():
                p.stop_gradient = True
        return loss

    return run(jit(f), 9), [(p, p.stop_gradient) for p in net.parameters()]


@case
def layer_thawed_by_the_loss(jit):
    net = mlp()
    opt = adam(net)
    net[0].weight.stop_gradient = True

    def f(x):
        loss = descend(net, opt, x)
        if x.sum() < 0:
            net[0].weight.stop_gradient = False
        return loss

    g = jit(f)
    return run(g, 1), net[0].weight.stop_gradient, run(g, 6), [(p, p.stop_gradient) for p in net.parameters()]


@case
def gan_freezes_in_a_tensor_loop(jit):
    a, b = two_layers()
    opt = paddle.optimizer.SGD(0.1, parameters=a.parameters())

    def f(x):
        for _ in range(x.argmax() + 1):
            for p in b.parameters():
                p.stop_gradient = True
            b(a(x)).sum().backward()
            opt.step()
            opt.clear_grad()
            for p in b.parameters():
                p.stop_gradient = False

    run(jit(f))
    return a.weight, b.weight.grad, b.weight.stop_gradient


@case(full_graph=False)
def flag_set_after_a_fault(jit):
    def f(x, i):
        y = x[i]
        x.stop_gradient = False
        return y * x

    g = jit(f)
    r = []
    for k, x in zip((0, 7, 1, 9), signed()):
        try:
            g(x, paddle.to_tensor(k))
        except IndexError:
            pass
        r.append(x.stop_gradient)
    return r


@case
def own_flag_set_in_a_branch(jit):
    def f(x):
        y = x * 1
        if x.sum() > 0:
            y.stop_gradient = False
        return y

    return [y.stop_gradient for y in run(jit(f))]


@case
def own_flag_cleared_in_a_branch(jit):
    def f(x):
        y = x * 1
        if x.sum() > 0:
            y.stop_gradient = True
        return y, y.stop_gradient

    g = jit(f)
    return [(y.stop_gradient, s) for y, s in map(g, signed(True))]


@case
def flag_is_read_after_a_branch(jit):
    def f(x):
        if x.sum() > 0:
            x.stop_gradient = False
        return x.stop_gradient

    g = jit(f)
    return [g(x) for x in signed()]


@case
def own_leaf_on_one_path_is_used_outside(jit):
    def f(x):
        y = x * 1
        if x.sum() > 0:
            y.stop_gradient = False
        return y

    y = run(jit(f), 1)[0]
    y.square().sum().backward()
    return y.grad


@case
def uncertain_is_made_a_leaf(jit):
    net, _ = two_layers()

    def f(x):
        y = net(x) if x.sum() > 0 else x * 2
        y.stop_gradient = False
        return y

    return [y.stop_gradient for y in run(jit(f))]


@case(full_graph=False)
def rollout_with_forces(jit):
    net, _ = two_layers()

    def f(x, n):
        for _ in range(n):
            x.stop_gradient = False
            x = x - 0.1 * paddle.grad(net(x).tanh().sum(), x, create_graph=True)[0]
        return x

    g = jit(f)
    r = []
    for n, x in zip((1, 3, 0, 2), signed()):
        y = g(x, paddle.to_tensor(n))
        r.append((y, y.stop_gradient, x.stop_gradient))
        if n:
            y.sum().backward()
            r.append((x.grad, net.weight.grad.clone()))
    return r


@case
def buffer_gets_a_graph_on_one_path(jit):
    net, _ = two_layers()
    s = paddle.zeros([3])

    def f(x):
        if x.sum() < 0:
            s.add_(net(x))

    g = jit(f)
    r = []
    for x in signed():
        g(x)
        r.append(s.stop_gradient)
    s.sum().backward()
    return r, net.weight.grad


@case(refused=True)
def thawed_and_then_trained(jit):
    net = mlp()
    opt, net[0].weight.stop_gradient = adam(net), True

    def f(x):
        if x.sum() < 0:
            net[0].weight.stop_gradient = False
        net(x).square().sum().backward()
        opt.step()

    return run(jit(f), 6), [(p, p.stop_gradient) for p in net.parameters()]
