"""FLAGS_check_nan_inf, eagerly and compiled."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from op_table import ROWS

import jitgraph as jg
import jitgraph.nn.functional as F
from jitgraph import nn
from jitgraph.ir.op import Op

FLAG = "FLAGS_check_nan_inf"


@pytest.fixture(autouse=True)
def checking():
    jg.set_flags({FLAG: True})
    yield
    jg.set_flags({FLAG: False})


@pytest.fixture(params=["eager", "compiled"])
def mode(request):
    return (lambda function: function) if request.param == "eager" else jg.to_static(full_graph=True)


def leaf(*numbers):
    return jg.to_tensor(numbers, "float32", stop_gradient=False)


def raising(culprit, source):
    return pytest.raises(RuntimeError, match=rf"{culprit}\.\n  .*test_nan_check.py:\d+.*{source}")


def hidden(x):
    y = jg.exp(x)
    y = jg.log(y - 1)
    return jg.where(jg.isfinite(y), y, x)


@pytest.mark.parametrize(
    ("number", "culprit", "source"),
    [
        (-1, "`log` gave a NaN", "jg.log"),
        (0, "`log` gave an infinity", "jg.log"),
        (99, "`exp` gave an infinity", "jg.exp"),
        (math.nan, "`exp` gave a NaN", "jg.exp"),
    ],
)
def test_the_first_raises_even_if_no_result_shows_it(mode, number, culprit, source):
    function = mode(hidden)
    assert jg.isfinite(function(leaf(1, 2))).all()
    with raising(culprit, source):
        function(leaf(1, number))


def test_what_arises_deep_inside_a_function_of_ours(mode):
    lstm = nn.LSTM(2, 2)
    with raising("`scan` gave a NaN", "lstm"):
        mode(lambda x: lstm(x))(jg.to_tensor([[[1, math.nan]]]))
    with raising("`slogdet` gave an infinity", "slogdet"):
        mode(lambda x: jg.linalg.slogdet(x))(jg.zeros([2, 2]))


def root(x):
    y = x * 2
    y = jg.sqrt(y)
    return y.sum()


def test_a_gradient_names_its_forward_line(mode):
    with raising("the gradient of `sqrt` gave an infinity", "jg.sqrt"):
        mode(root)(leaf(0, 1)).backward()
    with raising("the gradient of `sqrt` gave an infinity", "jg.sqrt"):
        mode(lambda x: jg.grad(root(x), x))(leaf(0, 1))


def test_a_second_derivative_names_the_forward_line(mode):
    def curvature(x):
        y = x**1.5
        (slope,) = jg.grad(y.sum(), x, create_graph=True)
        return jg.grad(slope.sum(), x)

    with raising("the gradient of `pow` gave an infinity", r"x\*\*1.5"):
        mode(curvature)(leaf(0, 1))


def test_only_the_path_taken_counts(mode):
    def countdown(x, w):
        while x.sum() > 0:
            x = x - 1
            if x.sum() < 1:
                w = jg.log(x) * w
        return w.sum()

    function = mode(countdown)
    function(leaf(-1), leaf(1)).backward()
    with raising("`log` gave an infinity", "jg.log"):
        function(leaf(3), leaf(1))


def test_a_gradient_inside_a_loop(mode):
    def shrink(x, count):
        for _ in range(count):
            x = jg.sqrt(x) - 1
        return x.sum()

    function = mode(shrink)
    function(leaf(1), jg.to_tensor(1)).backward()
    with raising("the gradient of `sqrt` gave an infinity", "jg.sqrt"):
        function(leaf(1), jg.to_tensor(2)).backward()


def test_compiled_functions_follow_the_flag_and_stay_compiled():
    jg.set_flags({FLAG: False})
    function, before = jg.to_static(root, full_graph=True), jg.jit.stats()
    for _ in range(2):
        jg.set_flags({FLAG: False})
        assert jg.isnan(function(leaf(-1)))
        function(leaf(0)).backward()
        jg.set_flags({FLAG: True})
        assert function(leaf(2)) == 2
        with raising("`sqrt` gave a NaN", "jg.sqrt"):
            function(leaf(-1))
    assert len(function.explain().splitlines()) == 2 and jg.jit.stats().fallbacks == before.fallbacks


def test_switched_off_it_leaves_nothing_behind():
    jg.set_flags({FLAG: False})
    assert Op.__call__.__module__ == Op.__module__ and "_value" not in vars(jg.Tensor)
    assert jg.log(leaf(0))._value.node.location is None


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = nn.LayerList([nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(3)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


def broken_net():
    net = Net()
    net.layers[1][0].bias.set_value(np.array([0, np.nan], "float32"))
    return net


def test_it_names_the_layer(mode):
    with raising("`linear` gave a NaN", r" in layers.1.0:  x = layer\(x\)") as caught:
        mode(broken_net())(jg.ones([1, 2]))
    assert not any("layers.1.0" in note for note in getattr(caught.value, "__notes__", ()))


def test_a_saved_program_is_checked_but_holds_no_checks(tmp_path):
    jg.jit.save(broken_net(), str(tmp_path / "net"), [jg.static.InputSpec([1, 2])])
    loaded = jg.jit.load(str(tmp_path / "net"))
    with raising("`add` gave a NaN", " in layers.1.0"):
        loaded(jg.ones([1, 2]))
    jg.set_flags({FLAG: False})
    assert jg.isnan(loaded(jg.ones([1, 2]))).all()


def test_an_update_that_overflows_is_not_made(mode):
    weight = jg.create_parameter([2], "float32", default_initializer=nn.initializer.Constant(1))
    optimizer = jg.optimizer.SGD(1e30, parameters=[weight])

    def step(x):
        (weight * x).sum().backward()
        optimizer.step()

    with raising("`Optimizer.step` gave an infinity", "optimizer.step"):
        mode(step)(jg.full([2], 1e30))
    assert weight.tolist() == [1, 1]


def test_masks_and_what_our_functions_discard_pass(mode):
    attention = nn.MultiHeadAttention(4, 2)

    def healthy(x):
        mask = jg.triu(jg.full([3, 3], -math.inf), 1)
        scores = (x @ x.transpose([0, 2, 1])).masked_fill(mask < 0, -math.inf) / 2 + mask
        y = F.softmax(scores) @ attention(x, attn_mask=mask)
        zeros = x * 0
        return y.sum() + F.normalize(zeros).sum() + zeros.norm() + jg.nan_to_num(jg.to_tensor(math.nan))

    x = jg.randn([2, 3, 4])
    x.stop_gradient = False
    mode(healthy)(x).backward()
    assert jg.isfinite(x.grad).all()


@pytest.mark.parametrize("transform", [jg.vmap, lambda f: lambda x: jg.autograd.recompute(f, x)])
def test_under_a_transform(mode, transform):
    function = mode(lambda x: transform(root)(x).sum())
    function(leaf(1, 2)).backward()
    with raising("`sqrt` gave a NaN", "jg.sqrt"):
        function(leaf(1, -2))
    with raising("the gradient of `sqrt` gave an infinity", "jg.sqrt"):
        function(leaf(1, 0)).backward()


def test_a_pylayer_is_named(mode):
    class Steep(jg.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return jg.to_tensor([math.inf])

    with raising("the gradient of `.*Steep` gave an infinity", "Steep.apply"):
        mode(lambda x: Steep.apply(x))(leaf(1)).backward()


@pytest.mark.parametrize("zeroed", [False, True])
def test_no_function_raises_for_what_it_discards(zeroed):
    def run(row):
        arrays = row.arrays()
        tensors = [jg.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]
        if zeroed and arrays and arrays[0].dtype.kind == "f":
            tensors[0].set_value(arrays[0] * 0)
        outputs = row(*tensors)
        roots = [out for out in outputs if not out.stop_gradient]
        if roots and row.orders:
            jg.autograd.backward(roots)
        return [*outputs, *(x.grad for x in tensors if x.grad is not None)]

    alarms = []
    for row in (row for row in ROWS if "f" in row.kinds):
        jg.set_flags({FLAG: False})
        try:
            is_finite = all(np.isfinite(x.numpy()).all() for x in run(row))
        except (ValueError, RuntimeError):  # zeros are outside its domain
            continue
        jg.set_flags({FLAG: True})
        try:
            is_finite and run(row)
        except RuntimeError as error:
            alarms.append((row, str(error).splitlines()[0]))
    assert not alarms


def test_the_environment_sets_it():
    command = [sys.executable, "-c", "import jitgraph; jitgraph.zeros([1]).log()"]
    done = subprocess.run(command, env=os.environ | {FLAG: "1"}, capture_output=True, text=True)
    assert "`log` gave an infinity" in done.stderr
