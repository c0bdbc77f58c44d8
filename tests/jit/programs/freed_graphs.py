"""Which graphs `backward` frees, and which are kept, around branches and loops."""

import pytest
from jit.cases import case, tensor
from jit.programs.handed_on import derivatives, start

import jitgraph as paddle


def outcomes(step):
    found = []
    for i, n in enumerate((3, 0, 1, 2)):
        try:
            step(x := start(i, True), tensor(n))
            found.append(x.grad)
        except SystemError:
            found.append("freed")
    return found


@case
def micro_batches_share_a_freed_graph(jit):
    def f(x, n):
        w = x.exp()
        for i in range(n):
            (w * i).sum().backward()

    return outcomes(jit(f))


@case
def only_the_last_trip_frees(jit):
    def f(x, n):
        w = x.exp()
        for i in range(n):
            if i < n - 1:
                w[i].backward(retain_graph=True)
            else:
                w[i].backward()

    return outcomes(jit(f))


@case
def loop_result_backward_twice(jit):
    def f(x, n):
        for _ in range(n):
            x = x.sin()
        x.sum().backward()
        x.sum().backward()

    return outcomes(jit(f))


@case
def branch_result_backward_twice(jit):
    def f(x, n):
        y = x.exp() if n > 1 else x
        y.sum().backward()
        (y * 2).sum().backward()

    return outcomes(jit(f))


@case
def two_heads_of_a_loop_backward_outside(jit):
    @jit
    def f(x, n):
        a, b = x * 1, x * 2
        for _ in range(n):
            a, b = a.sin(), b.cos()
        return a.sum(), b.sum()

    return outcomes(lambda x, n: [head.backward() for head in f(x, n)])


@case
def result_is_partly_behind_a_freed_graph(jit):
    @jit
    def f(x, n):
        y = x.exp()
        y.sum().backward()
        return (y + x).sum()

    return outcomes(lambda x, n: f(x, n).backward())


@case
def choice_under_no_grad_inside_enable_grad(jit):
    @jit
    def f(x, n):
        with paddle.enable_grad():
            a, b = x.sin(), x * x
            with paddle.no_grad():
                best = a if n > 1 else b
            return best * x

    return derivatives(paddle.no_grad()(f))


@case
def each_trip_frees_its_own_loss(jit):
    def f(x, n):
        fixed, grown = [x.exp().sum(), x.sin().sum(), x.cos().sum()], []
        for i in range(n):
            fixed[i].backward()
        for i in range(n):
            grown.append((x * i).sin().sum())
        for loss in grown:
            loss.backward()

    return outcomes(jit(f))


@case
def error_names_the_condition_that_may_have_freed(jit):
    def f(x, n):
        y = x.exp()
        if n > 1:
            y.sum().backward()
        return (y + x).sum()

    with pytest.raises(SystemError, match="freed" if jit(f) is f else "if n > 1"):
        jit(f)(start(0, True), tensor(2)).backward()
