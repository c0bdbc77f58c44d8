"""A tensor that a branch or loop only hands on keeps its graph, its hooks and its views."""

from jit.cases import array, case, tensor

import jitgraph as paddle


def start(seed, grad=False):
    return tensor(array(3, seed=seed, low=0.1) * (-1) ** seed, grad)


def trips(step):
    return [step(start(i), tensor(n)) for i, n in enumerate((3, 0, 1, 4))]


def derivatives(step, second=True):
    """Each result, with its first and second derivatives from outside."""
    found = []
    for i, n in enumerate((3, 0, 1, 2)):
        y = step(x := start(i, True), tensor(n))
        found += [y, y.stop_gradient]
        if not y.stop_gradient:
            found += paddle.grad((y * y).sum(), x, create_graph=second)
            found += paddle.grad(found[-1].square().sum(), x) if second else []
    return found


@case
def choice_under_no_grad_keeps_graph(jit):
    def f(x, n):
        a, b = x.sin(), x * x
        with paddle.no_grad():
            best = a if a.sum() > b.sum() - 1 else b
        return best * x

    return derivatives(jit(f))


@case
def warm_start_under_no_grad_zero_trips(jit):
    def f(x, n):
        z = x * x
        with paddle.no_grad():
            for _ in range(n):
                z = (z + x).tanh()
        return (z + x).tanh()

    return derivatives(jit(f))


@case
def best_candidate_searched_under_no_grad(jit):
    def f(x, n):
        cands = [x.sin(), x.cos(), x * x]
        with paddle.no_grad():
            k = paddle.stack([c.sum() for c in cands]).argmax()
            pick = cands[k]
        return pick + x

    return derivatives(jit(f))


@case
def history_stacked_after_no_grad_filter(jit):
    def f(x, n):
        hs, h = [x * 1], x
        for _ in range(n):
            h = h.sin()
            hs.append(h)
        with paddle.no_grad():
            last = hs[-1]
            tail = hs[-2:]
        return last * paddle.stack(tail).sum(0)

    return derivatives(jit(f))


@case
def return_in_with_in_nested_loop(jit):
    def f(x, n):
        for _ in range(n):
            k = 0
            while k < 2:
                k += 1
                with paddle.no_grad():
                    if x.abs().max() > 1.5:
                        return x
                    if x[0] < 0 and k == 1:
                        continue
                x = x * x.cos() * 3
        return x * 2

    return derivatives(jit(f))


@case
def view_is_cut_before_a_branch_makes_a_leaf(jit):
    def f(x, n):
        y = x * 2
        v = y[:2]
        if n > 1:
            y.stop_gradient = False
        return (v * 2).stop_gradient, v * 1

    return trips(jit(f))


@case
def view_is_cut_before_each_trip_makes_a_leaf(jit):
    def f(x, n):
        y = x * 2
        v = y[:2]
        t = x * 0
        for _ in range(n):
            y.stop_gradient = False
            t = t + paddle.grad((v * y[1:]).sum(), y)[0]
            y.stop_gradient = True
        return t

    return trips(jit(f))


@case
def view_is_cut_before_a_loop_makes_a_leaf(jit):
    def f(x, n):
        y = x * 2
        v = y[:2]
        t = x * 0
        for _ in range(n):
            y.stop_gradient = False
            t = t + paddle.grad((v * y[1:]).sum(), y)[0]
        return t

    return trips(jit(f))


@case
def view_is_cut_before_a_loop_stops_the_gradient(jit):
    def f(x, n):
        y = x.sin()
        v = y[:2]
        for _ in range(n):
            y.stop_gradient = True
        return v * x[:2]

    return derivatives(jit(f))


@case
def view_is_cut_before_a_branch_stops_the_gradient(jit):
    def f(x, n):
        h = x.sin()
        v = h[:2]
        if n > 1:
            h.stop_gradient = True
        return h[:2] * x[:2] + v

    return derivatives(jit(f))


@case(refused=True)
def hook_on_chosen_inside(jit):
    def f(x, n):
        a = x.sin()
        b = a
        if n > 1:
            b = a * 2
        b.register_hook(lambda g: g.clip(-0.1, 0.1))
        return paddle.grad((a * a + b).sum(), x)[0]

    return derivatives(jit(f), second=False)


@case(refused=True)
def retained_grad_of_chosen(jit):
    def f(x, n):
        a = x.sin()
        b = a * 2 if n > 1 else a
        b.retain_grads()
        (a * a + b).sum().backward()
        return b.grad

    g = jit(f)
    return [g(start(i, True), tensor(n)) for i, n in enumerate((2, 0, 1))]


@case(refused=True)
def shape_changed_in_place_in_branch(jit):
    def f(x, n):
        y = x * 1
        z = y
        if n > 1:
            y.unsqueeze_(0)
        return z.sum(0) * 1

    return trips(jit(f))
