"""PyLayer, eagerly and compiled. The gradients here are deliberately false, so that ignoring them shows."""

import gc
import weakref

import numpy as np
import pytest

import jitgraph as jg
from jitgraph.autograd import Function, PyLayer
from jitgraph.autograd.py_layer import once_differentiable

close = np.testing.assert_allclose
X = np.array([0.5, -1.0, 2.0])


def compiled(function):
    return jg.to_static(function, full_graph=True)


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return compiled if request.param == "compiled" else lambda function: function


def leaf(data=X):
    return jg.to_tensor(data, stop_gradient=False)


def layer(forward, backward):
    return type("Custom", (PyLayer,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}).apply


class Doubled(Function):
    """2 x, with the slope k * x * y."""

    @staticmethod
    def forward(ctx, x, k=1.0):
        y = x * 2
        ctx.save_for_backward(x, None, y)
        ctx.k, ctx.shape = k, x.shape
        return y

    @staticmethod
    def backward(ctx, grad):
        x, _, y = ctx.saved_tensor()
        return (grad * ctx.k * x * y).reshape(ctx.shape)


def test_second_derivative_through_saved_inputs_and_outputs(jit):
    def slopes(x):
        (first,) = jg.grad(Doubled.apply(x, k=3.0), x, create_graph=True)
        return first, jg.grad(first, x)[0]

    first, second = jit(slopes)(leaf())
    close(first, 6 * X**2)
    close(second, 6 * X + 3 * X * 6 * X**2)


@pytest.mark.parametrize("inside", [False, True], ids=["by the caller", "inside"])
def test_in_branches_and_loops(inside):
    def run(x, steps):
        y = x
        for _ in range(steps):
            if y.sum() > 0:
                y = Doubled.apply(y, 0.5) * 0.4
        return jg.grad(y, x)[0] if inside else y

    native = compiled(run)
    for data, steps in (X, 3), (-X, 2), (X, 0), (X[:2] + 1, 2), (np.ones(5), 1), (np.ones(4), 2):
        results = []
        for function in run, native:
            x = leaf(data)
            out = function(x, jg.to_tensor(steps))
            results.append(out if inside else jg.grad(out, x)[0])
        close(*results)


class Mixed(PyLayer):
    @staticmethod
    def forward(ctx, parts, label, mask):
        ctx.kept = {"mask": mask * 1}
        total, flag = parts[0] + parts[1], parts[0] > 0
        ctx.mark_non_differentiable(flag)
        return [total, label, total * 2, flag]

    @staticmethod
    def backward(ctx, first, unused, flag):
        return [first * ctx.kept["mask"] + unused, None], None


def test_lists_attributes_and_unused_outputs(jit):
    def run(x, w, mask):
        outputs = Mixed.apply([x, w], "text", mask=mask)
        outputs[0].sum().backward()
        return outputs[1], outputs[3].stop_gradient

    function = jit(run)
    for mask in X, -X:
        x, w = leaf(), leaf()
        assert function(x, w, jg.to_tensor(mask)) == ("text", True)
        close(x.grad, mask)
        assert w.grad is None


def test_backward_runs_on_every_call_of_a_compiled_function():
    log, gain = [], jg.to_tensor(1.0, "float64")

    class Logged(PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            log.append(float(grad.sum()))
            return grad * gain

    function = compiled(lambda x: Logged.apply(x) * 2)
    for step in 1.0, 5.0:
        x = leaf()
        y = function(x)
        gain.fill_(step)
        y.backward()
        close(x.grad, 2 * step)
    assert log == [6, 6]


def test_unmaterialized_gradients_are_none():
    seen = []

    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x * 1, x * 2

    layer(forward, lambda ctx, a, b: seen.append(b) or a)(leaf())[0].backward()
    assert seen == [None]


def test_returning_an_input_writes_to_it_unless_marked():
    def marked(ctx, x):
        ctx.mark_not_inplace(x)
        return x

    passing, x = layer(lambda ctx, x: x, lambda ctx, grad: grad * 5), leaf()
    with pytest.raises(ValueError, match="leaf"):
        passing(x)
    y = x * 1
    assert passing(y) is y and y.inplace_version == 1
    z = layer(marked, lambda ctx, grad: grad * 7)(x)
    (y + z).backward()
    assert z is not x
    close(x.grad, 12)


@pytest.mark.parametrize(
    ("backward", "error", "text"),
    [
        (lambda ctx, grad: (grad, None, None), ValueError, "returned 3"),
        (lambda ctx, grad: (), ValueError, "returned 0"),
        (lambda ctx, grad: 1, ValueError, "not a tensor"),
        (lambda ctx, grad: (grad, grad), ValueError, "stop_gradient"),
        (lambda ctx, grad: grad[:2], ValueError, "shape"),
        (lambda ctx, grad: 1 / 0, OSError, "ZeroDivisionError"),
        (PyLayer.backward, OSError, "must define"),
    ],
)
def test_a_bad_backward_fails_at_backward(jit, backward, error, text):
    apply = layer(lambda ctx, x, w: x * w, backward)
    y = jit(lambda x, w: apply(x, w))(leaf(), jg.to_tensor(X))
    with pytest.raises(error, match=text):
        y.backward()


def test_forward_must_give_a_tensor():
    with pytest.raises(ValueError, match="at least one tensor"):
        layer(lambda ctx, x: 1, None)(leaf())


def test_once_differentiable_stops_the_second_derivative():
    x = leaf()
    (slope,) = jg.grad(layer(Doubled.forward, once_differentiable(Doubled.backward))(x), x, create_graph=True)
    assert jg.grad(slope, x, allow_unused=True) == [None]


def test_a_saved_output_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        y = Doubled.apply(leaf())
        data = weakref.ref(y._value.array)
        del y
        assert data() is None
    finally:
        gc.enable()
