"""A gradient that only some paths give has derivatives on those paths alone."""

from jit.cases import case, tensor

import jitgraph as paddle


def second_derivatives(step, *starts):
    found = []
    for start in starts:
        x = tensor(start, True)
        found += [slope := step(x), paddle.grad(slope.sum(), x, allow_unused=True)]
    return found


@case
def a_line_search_detaches_the_step_that_it_shortens(jit):
    def slope(x):
        energy = (x**4).sum()
        (force,) = paddle.grad(energy, x, create_graph=True)
        y = x - force
        with paddle.no_grad():
            rate = 1.0
            while (y**4).sum() > energy:
                rate *= 0.5
                y = x - rate * force
        return paddle.grad((y * x).sum(), x, create_graph=True)[0]

    return second_derivatives(jit(slope), [0.1, 0.2], [1.0, 2.0])


@case
def an_infinite_slope_behind_an_absent_gradient_stays_out(jit):
    def slope(x):
        root = x.sqrt()
        y = root * 2 if x.min() > 0 else x * x
        return paddle.grad((y * x).sum(), x, create_graph=True)[0]

    return second_derivatives(jit(slope), [1.0, 4.0], [0.0, 2.0])
