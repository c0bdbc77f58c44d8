"""The items of a list that a compiled loop filled have the gradients, or lack of one, that they have eagerly."""

import numpy as np
import pytest

import jitgraph as jg


def both(experiment):
    """What `experiment(jit)` gives eagerly, once it is known to give the same compiled."""
    want, got = experiment(lambda f: f), experiment(jg.to_static(full_graph=True))
    for a, b in zip(got, want, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-5)
    return want


def leaf(*values):
    return jg.to_tensor(values, stop_gradient=False)


def distances(x, n):
    start, found = x, []
    for _ in range(n):
        found.append((x - start).square().sum().sqrt())  # the first has an infinite slope
        x = x + 0.1 * x.sin()
    return found


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize(
    ("use", "finite"),
    [
        (lambda items: sum(items[1:]), True),
        (lambda items: items[-1] + items[2], True),
        (lambda items: jg.stack(items[1:][::2]).sum(), True),
        (lambda items: jg.stack(items)[1:].sum(), False),
        (lambda items: jg.stack(items)[1:].sum() + items[2], False),
        (lambda items: items[2] if items[1] > 0 else items[0], True),
        (lambda items: items[0] * 0 if items[1] > 0 else items[2], False),
        (lambda items: sum(items[i] for i in range(1, len(items))), True),
        (lambda items: sum(item for item in items if item > 0), True),
        (lambda items: ([items[1] * 2] + items)[len(items) // 2], True),
    ],
)
def test_an_unused_item_leaves_no_nan(use, finite, inside):
    def experiment(jit):
        x, n = leaf(1.0, 2.0), jg.to_tensor(5)
        (jit(lambda x, n: use(distances(x, n)))(x, n) if inside else use(jit(distances)(x, n))).backward()
        return [x.grad]

    assert np.isfinite(both(experiment)[0].numpy()).all() == finite


@pytest.mark.parametrize("inside", [True, False])
def test_an_unused_item_leaves_its_parameter_without_a_gradient(inside):
    def experiment(jit):
        first, later = leaf(1.0), leaf(2.0)

        def outputs(n):
            return [first * 2 if i == 0 else later * 3 for i in range(n)]

        n = jg.to_tensor(3)
        (jit(lambda n: outputs(n)[-1])(n) if inside else jit(outputs)(n)[-1]).backward()
        return first.grad, later.grad

    assert both(experiment)[0] is None


def appended_under_a_branch(first, later, n):
    found = []
    for i in range(n):
        if i != 1:
            found.append(first * 2 if i == 0 else later * 3)
    return found[-1]


def read_while_it_grows(first, later, n):
    found = []
    for i in range(n):
        found.append(first * 2 if i == 0 else later * 3 if i == 1 else found[i - 1].sin())
    return found[-1]


def nested_pairs(first, later, n):
    found = []
    for i in range(n):
        for j in range(i + 1):
            found.append((later * j, first * 2))
    return sum(a for a, _ in found)


@pytest.mark.parametrize("function", [appended_under_a_branch, read_while_it_grows, nested_pairs])
def test_unused_items_of_a_carried_list(function):
    def experiment(jit):
        first, later = leaf(1.0), leaf(2.0)
        y = jit(function)(first, later, jg.to_tensor(4))
        slopes = jg.grad(y**2, [first, later], create_graph=True, allow_unused=True)
        return *slopes, *jg.grad(slopes[1], [later])

    assert both(experiment)[0] is None


def rollout(h, n):
    states = []
    for _ in range(n):
        h = jg.tanh(h * 2)
        states.append(h)
    return states, h.sum()


def test_the_gradient_of_a_returned_item_includes_later_trips():
    def experiment(jit):
        x = leaf(0.1, -0.3)
        states, loss = jit(rollout)(x, jg.to_tensor(4))
        (slope,) = jg.grad(states[3] ** 2, states[1], create_graph=True)
        states[0].retain_grads()
        (loss + states[0].sum() + slope.sum()).backward()
        return slope, states[0].grad, x.grad

    both(experiment)


def test_forward_mode_reaches_returned_items():
    def experiment(jit):
        return jg.incubate.autograd.jvp(lambda x: jit(rollout)(x, jg.to_tensor(3))[0], leaf(0.1, -0.3))[1]

    both(experiment)
