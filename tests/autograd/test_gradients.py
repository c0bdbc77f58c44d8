"""`backward`, `grad`, hooks, and the derivatives of functions."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph.autograd import hessian, jacobian, vhp
from jitgraph.incubate import autograd as functional

close = np.testing.assert_allclose
X = np.array([0.5, -1.0, 2.0])


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return (lambda f: f) if request.param == "eager" else lambda f: jg.to_static(f, full_graph=True)


def leaf(data=X):
    return jg.to_tensor(data, stop_gradient=False)


def test_backward_accumulates_in_place_and_clears_to_zeros():
    x = leaf()
    (x * x).backward()
    held = x.grad
    jg.autograd.backward([x * 3], [jg.to_tensor(X)])
    close(held, 5 * X)
    x.clear_grad()
    close(x.grad, 0)
    x.clear_gradient(False)
    assert x.grad is None


def test_a_second_backward_needs_retain_graph():
    y = leaf().exp().sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(SystemError, match="retain_graph"):
        y.backward()


def test_grad_of_an_unused_input():
    x, unused = leaf(), leaf()
    assert jg.grad(x * 2, [x, unused], allow_unused=True)[1] is None and x.grad is None
    with pytest.raises(ValueError, match="allow_unused"):
        jg.grad(x * 2, unused)


def test_hooks_chain_and_non_leaves_keep_a_gradient_on_request():
    x = leaf()
    y = x * 2
    y.retain_grads()
    y.register_hook(lambda grad: grad * 10)
    x.register_hook(lambda grad: grad + 1)
    x.register_hook(lambda grad: grad * 0).remove()
    (y + y).backward()
    close(y.grad, 20)
    close(x.grad, 41)


def test_no_grad_as_a_block_and_a_decorator():
    x = leaf()
    with jg.no_grad():
        assert (x * 2).stop_gradient and not jg.enable_grad()(jg.exp)(x).stop_gradient
    assert jg.no_grad()(jg.exp)(x).stop_gradient and jg.is_grad_enabled()


def test_a_long_chain_needs_no_recursion():
    x = y = leaf(1.0)
    for _ in range(100_000):
        y = -y
    y.backward(retain_graph=True)
    del y
    assert x.grad == 1


@pytest.mark.parametrize(
    ("function", "at", "slopes"),
    [
        (jg.max, [1.0, 3.0, 3.0], [0, 0.5, 0.5]),
        (jg.prod, [0.0, 2.0, 3.0], [6, 0, 0]),
        (jg.norm, [0.0, 0.0], [0, 0]),
        (lambda x: jg.norm(x, 0.5), [0.0, 4.0], [0, 1]),
        (jg.abs, [0.0], [0]),
        (lambda x: x.clip(0, 1), [-1.0, 0.0, 1.0, 2.0], [0, 1, 1, 0]),
        (lambda x: jg.fmax(x[0], x[1]), [1.0, 1.0], [1, 0]),
        (lambda x: jg.logaddexp(x[0], x[1]), [1.0, 1.0], [0.5, 0.5]),
        (lambda x: x**0, [0.0], [0]),
        (lambda x: jg.linalg.det(x.diag()), [0.0, 2.0, 3.0, 4.0], [24, 0, 0, 0]),
    ],
)
def test_slopes_at_ties_and_kinks(function, at, slopes):
    x = leaf(at)
    close(jg.grad(function(x), x)[0], slopes, atol=1e-6)


def test_jacobian_and_hessian_of_tensors(jit):
    def derivatives(x):
        y = x[:2] * x[1:] ** 2
        full = jacobian(y, x)
        return full[:], full[-1], full[0, 1:], 1 + full, jacobian(y.sum(), x)[:], hessian(y.sum(), x)[:]

    a, b, c = X
    wanted = np.array([[b * b, 2 * a * b, 0], [0, c * c, 2 * b * c]])
    second = [[0, 2 * b, 0], [2 * b, 2 * a, 2 * c], [0, 2 * c, 2 * b]]
    truths = wanted, wanted[1], wanted[0, 1:], wanted + 1, wanted.sum(0), second
    for got, truth in zip(jit(derivatives)(leaf()), truths, strict=True):
        close(got.numpy(), np.array(truth), strict=True)


def test_batched_hessians_are_differentiable(jit):
    def laplacian(x):
        curvature = hessian((x**4).sum(1, keepdim=True), x, batch_axis=0)
        return curvature[:, 0, 0] + curvature[:, 1, 1]

    points = np.arange(6.0).reshape(3, 2)
    x = leaf(points)
    result = jit(laplacian)(x)
    result.backward()
    close(result, 12 * (points**2).sum(1))
    close(x.grad, 24 * points)


def test_lists_give_blocks_and_rows_are_computed_once():
    x, w, passes = leaf(), leaf(X * 2), []
    y = x * x
    y.register_hook(passes.append)
    ((by_x, by_w),) = jacobian([y], [x, w])
    assert by_x.shape == [3, 3] and not passes
    close(by_x[1], by_x[1:2][0])
    assert len(passes) == 1
    close(by_w.numpy(), np.zeros((3, 3)))
    with pytest.raises(IndexError):
        by_x[..., 0]
    with pytest.raises(ValueError, match="batch_axis"):
        jacobian(y, leaf(np.ones((2, 2))))
    with pytest.raises(ValueError, match="one number"):
        hessian(y, x)


def test_products_with_vectors(jit):
    def products(x, v):
        _, back = functional.vjp(lambda a: a.cumsum() * a[0], x, v)
        _, forth = functional.jvp(lambda a: a.cumsum() * a[0], x, v)
        _, (curved,) = vhp(lambda a: (a**3).sum() + a[0] * a[1], x, v)
        return back, forth, curved

    v, slope = np.array([1.0, 2.0, 3.0]), np.tril(np.ones((3, 3))) * X[0] + np.outer(X.cumsum(), [1, 0, 0])
    back, forth, curved = jit(products)(jg.to_tensor(X), jg.to_tensor(v))
    close(back, v @ slope)
    close(forth, slope @ v)
    close(curved, 6 * X * v + [2, 1, 0])
    assert curved.stop_gradient


def test_one_tensor_in_two_arguments_has_two_partial_derivatives():
    x = leaf()
    _, (first, second) = functional.vjp(lambda a, b: a * b * b, [x, x])
    close(first, X**2)
    close(second, 2 * X**2)


def test_jacobian_and_hessian_of_functions(jit):
    def matrices(x, w):
        return functional.Jacobian(jg.multiply, [x, w])[:], functional.Hessian(lambda a: (a**3).sum(), x)[:]

    first, second = jit(matrices)(jg.to_tensor(X), jg.to_tensor(X + 1))
    close(first, np.hstack([np.diag(X + 1), np.diag(X)]))
    close(second, np.diag(6 * X))
