"""A row's derivatives against finite differences, which share no rule with them."""

import numpy as np

import jitgraph as jg
from op_table.running import is_differentiable, variables

STEP = 1e-6


def noise(shape, seed):
    return np.random.default_rng([7, seed]).uniform(-1, 1, shape)


def directions(arrays, seed):
    return [noise(array.shape, seed + index) if array.dtype.kind == "f" else None for index, array in enumerate(arrays)]


def slopes(function, arrays, along):
    """The central difference of each of the arrays that `function` gives."""
    ahead, behind = (
        function(
            [array if step is None else np.asarray(array + sign * STEP * step) for array, step in zip(arrays, along)]
        )
        for sign in (1, -1)
    )
    return [(a - b) / (2 * STEP) for a, b in zip(ahead, behind)]


def weighted(outputs, seed):
    terms = [(out * jg.to_tensor(noise(out.shape, seed + index))).sum() for index, out in enumerate(outputs)]
    return sum(terms, jg.zeros([], "float64"))


def derivative(row, tensors, order):
    """One number: a weighted sum of the results, or of the gradients of the number one order below."""
    # The sine gives linear ops higher derivatives, so that the derivatives of their rules are checked too.
    total = weighted(
        [(out * 0.5).sin() if out.abs().sum() < 99 else out for out in row(*tensors) if out.is_floating_point()], 0
    )
    inputs = [tensor for tensor in tensors if is_differentiable(tensor)]
    for level in range(1, order + 1):
        grads = jg.grad(total, inputs, create_graph=True, allow_unused=True)
        along = [step for step in directions([tensor.numpy() for tensor in tensors], 100 * level) if step is not None]
        terms = [(grad * jg.to_tensor(step)).sum() for grad, step in zip(grads, along) if grad is not None]
        total = sum(terms, jg.zeros([], "float64"))
    return total


def check_reverse_mode(row):
    for shapes in [None, [()] * len(row.words)] if row.any_rank else [None]:
        arrays = row.arrays(shapes=shapes)
        for order in range(1, row.orders + 1):

            def lower(arrays, order=order):
                return [derivative(row, variables(arrays), order - 1).numpy()]

            (wanted,) = slopes(lower, arrays, directions(arrays, 100 * order))
            got = derivative(row, variables(arrays), order).numpy()
            np.testing.assert_allclose(got, wanted, 1e-6, 1e-7 * (1 + abs(lower(arrays)[0])), err_msg=f"order {order}")


def check_forward_mode(row):
    arrays = row.arrays()
    along = directions(arrays, 0)
    moving = [index for index, step in enumerate(along) if step is not None]

    def floats(*given):
        tensors = [given[moving.index(at)] if at in moving else jg.to_tensor(array) for at, array in enumerate(arrays)]
        return [out for out in row(*tensors) if out.is_floating_point()]

    def evaluate(arrays):
        return [out.numpy() for out in floats(*[jg.to_tensor(arrays[at]) for at in moving])]

    _, got = jg.incubate.autograd.jvp(
        floats, *([jg.to_tensor(group[at]) for at in moving] for group in (arrays, along))
    )
    for tangent, wanted, value in zip(got, slopes(evaluate, arrays, along), evaluate(arrays), strict=True):
        np.testing.assert_allclose(tangent.numpy(), wanted, 1e-6, 1e-7 * (1 + np.abs(value).max(initial=0)))
