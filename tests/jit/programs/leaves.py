"""Tensors that a loop or branch makes leaves, while a list or another variable holds them too."""

from jit.cases import array, case, tensor
from jit.steps import run

import jitgraph as paddle


def trips(function, counts=(3, 1, 5, 2)):
    """The results for several trip counts, each with its `stop_gradient`."""
    paddle.seed(0)
    results = [function(tensor(array(3, seed=n, low=0.1)), paddle.to_tensor(n)) for n in counts]
    listed = [result if isinstance(result, list | tuple) else [result] for result in results]
    return [[(x, getattr(x, "stop_gradient", None)) for x in items] for items in listed]


def energy(x):
    return (x.square() - 1).square().sum()


def force(x):
    x.stop_gradient = False
    return -paddle.grad(energy(x), x)[0]


def descent(x, steps, every=1):
    """Each trip makes a leaf of the tensor that the trip before may have listed."""
    x, path = x.detach(), []
    for step in range(steps):
        x.stop_gradient = False
        x.square().sum().backward()
        x = (x - 0.1 * x.grad).detach()
        if step % every == 0:
            path.append(x)
    return path


@case
def stacked_path_needs_a_gradient_once_an_item_is_a_leaf(jit):
    f = jit(lambda x, n: paddle.stack(descent(x, n)))
    paths = [f(tensor(array(3)), paddle.to_tensor(n)) for n in (1, 2, 5, 1)]
    return paths, [path.stop_gradient for path in paths]


@case
def thinned_path_of_a_long_python_loop(jit):
    path = jit(lambda x: paddle.concat(descent(x, 300, every=7)))(tensor(array(3)))
    return path, path.stop_gradient


@case(refused=True)
def items_of_a_path_have_their_gradients(jit):
    return [(x.stop_gradient, x.grad) for x in jit(descent)(tensor(array(3)), paddle.to_tensor(3))]


@case(refused=True)
def leaf_is_made_of_one_of_two(jit):
    def f(x):
        a, b = x * 2, x * 3
        y = a if x.sum() > 0 else b
        y.stop_gradient = False
        return a, b, paddle.grad(y.square().sum(), y)[0]

    return [[t.stop_gradient for t in result] for result in run(jit(f))]


@case
def path_begins_with_the_start(jit):
    def f(x, n):
        x = x.clone()
        traj = [x]
        for _ in range(n):
            x = (x + 0.05 * force(x) + 0.1 * paddle.randn([3])).detach()
            traj.append(x)
        return paddle.stack(traj)

    return trips(jit(f))


@case
def flag_is_set_back_in_each_trip(jit):
    def f(x, n):
        x = x.clone()
        traj = []
        for _ in range(n):
            x.stop_gradient = False
            g = paddle.grad(energy(x), x)[0]
            x.stop_gradient = True
            x = x - 0.05 * g
            traj.append(x)
        return paddle.stack(traj)

    return trips(jit(f))


@case
def verlet_keeps_the_previous_position(jit):
    def f(x, n):
        x = x.clone()
        prev = x.clone()
        for _ in range(n):
            a = force(x)
            prev, x = x, (2 * x - prev + 0.01 * a).detach()
        return x

    return trips(jit(f))


@case
def best_position_so_far(jit):
    def f(x, n):
        x = x.clone()
        best, low = x, paddle.to_tensor(1e9)
        for _ in range(n):
            x.stop_gradient = False
            e = energy(x)
            if e < low:
                best, low = x, e.detach()
            x = (x - 0.3 * paddle.grad(e, x)[0]).detach()
        return best.detach(), low

    return trips(jit(f))


@case
def rejected_proposals_list_a_leaf_again(jit):
    def f(x, n):
        x = x.clone()
        chain, acc = [], 0
        for _ in range(n):
            y = (x + 0.1 * force(x) + 0.4 * paddle.randn([3])).detach()
            if paddle.rand([]).log() < energy(x) - energy(y):
                x = y
                acc += 1
            chain.append(x)
        return paddle.stack(chain), acc

    return trips(jit(f), (6, 1, 8, 2))


@case
def last_item_becomes_a_leaf_after_the_loop(jit):
    def f(x, n):
        x = x.clone()
        traj = []
        for _ in range(n):
            x = (x + 0.05 * force(x)).detach()
            traj.append(x)
        return force(x).norm(), paddle.stack(traj)

    return trips(jit(f))


@case
def pairs_are_unzipped(jit):
    def f(q, n):
        q = q.clone()
        p = paddle.ones_like(q)
        hist = []
        for _ in range(n):
            q.stop_gradient = p.stop_gradient = False
            dq, dp = paddle.grad(energy(q) + p.square().sum() / 2, [q, p])
            q, p = (q + 0.1 * dp).detach(), (p - 0.1 * dq).detach()
            hist.append((q, p))
        qs, ps = zip(*hist)
        return paddle.stack(qs), paddle.stack(ps)

    return trips(jit(f))


@case
def leaf_is_kept_when_the_loop_breaks(jit):
    def f(x, n):
        x = x.clone()
        for i in range(n):
            a = force(x)
            if i == 2:
                break
            x = (x + 0.05 * a).detach()
        return x

    return trips(jit(f), (3, 1, 0, 5))


@case
def stack_needs_a_gradient_only_if_an_item_does(jit):
    w = tensor([2.0], grad=True)

    def f(x, n):
        out = []
        for i in range(n):
            out.append(x * w if i > 1 else x * 1)
        s = paddle.stack(out)
        return s.sum() * (1 if s.stop_gradient else 2)

    return trips(jit(f))


@case
def concat_needs_a_gradient_only_if_an_item_does(jit):
    w = tensor([2.0], grad=True)

    def f(x, n):
        out = []
        for i in range(n):
            out.append(x[: i + 1] * w if i > 1 else x[: i + 1] * 1)
        return paddle.concat(out)

    return trips(jit(f))


@case
def list_is_returned_after_the_flag_is_set_back(jit):
    def f(x, n):
        x = x.clone()
        traj = []
        for _ in range(n):
            a = force(x)
            x.stop_gradient = True
            x = x + 0.05 * a
            traj.append(x)
        return traj

    return trips(jit(f))


@case
def flag_of_one_of_two_is_set_back(jit):
    def f(x, n):
        q = x.clone()
        p = x * 2
        a, b = [], []
        for _ in range(n):
            g = force(q) + force(p)
            q.stop_gradient = True
            q, p = q + 0.01 * g, (p + 0.01 * g).detach()
            a.append(q)
            b.append(p)
        return paddle.stack(a), paddle.stack(b)

    return trips(jit(f))


@case
def later_loop_makes_a_leaf_of_the_last_item(jit):
    def f(x, n):
        x = x * 1
        a = []
        for _ in range(n):
            x = x * 0.5
            a.append(x)
        for _ in range(n - 1):
            x = (x + 0.1 * force(x)).detach()
        return paddle.stack(a), a[-1] * 1, a[0] * 1, a[-1][0], a[-1].reshape([1, 3]) * 2, x

    return trips(jit(f))


@case
def views_of_a_listed_leaf(jit):
    def f(x, n):
        x = x * 1
        a = []
        for _ in range(n):
            x = (x + 0.1 * force(x)).detach()
            a.append(x)
        y = a[0]
        v = y[1:]
        q = y.detach()
        q.stop_gradient = False
        return v * 2, paddle.grad((q * q).sum(), q)[0], y.T.sum(), paddle.to_tensor(a), sum(a)

    return trips(jit(f))


@case(refused=True)
def gradient_through_two_names_of_one_leaf(jit):
    def f(x, n):
        x = x * 1
        p = x
        for _ in range(n):
            p = x = (x + 0.1 * force(x)).detach()
        x.stop_gradient = False
        return paddle.grad((x * p).sum(), x)

    return trips(jit(f))


@case
def flag_of_the_other_name_is_read_under_no_grad(jit):
    def f(x):
        a, b = x * 2, x * 3
        y = a if x.sum() > 0 else b
        g = force(y)
        with paddle.no_grad():
            frozen = a.stop_gradient
        return g, frozen

    return run(jit(f))


@case(refused=True)
def leaf_is_returned_with_a_result_of_its_other_name(jit):
    def f(x):
        a, b = x * 2, x * 3
        y = a if x.sum() > 0 else b
        y.stop_gradient = False
        return y, energy(a)

    g, out = jit(f), []
    for i in range(3):
        y, e = g(tensor(array(3, low=0.1) * (-1) ** i))
        if not e.stop_gradient:
            e.backward()
        out.append(y.grad)
    return out


@case
def a_history_of_leaves_is_stacked_under_no_grad(jit):
    def f(x, n):
        x, history = x * 1, []
        for _ in range(n):
            x = (x + 0.1 * force(x)).detach()
            history.append(x)
        with paddle.no_grad():
            return paddle.stack(history), paddle.concat(history), history[0] + 1

    return trips(jit(f))
