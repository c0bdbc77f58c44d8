"""`jit.save` keeps every compiled method, and leaves the batch size of an example open."""

import copy
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from export.models import assert_close

import jitgraph as jg
from jitgraph import nn
from jitgraph.cli import main
from jitgraph.static import InputSpec

ROWS = [InputSpec([None, 4])]


@pytest.fixture
def reload(tmp_path):
    def through_a_file(target, spec=None, **options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            jg.jit.save(target, tmp_path / "net", spec, **options)
        assert all(warning.filename == __file__ for warning in caught)
        return jg.jit.load(tmp_path / "net"), "\n".join(str(warning.message) for warning in caught)

    return through_a_file


class Coder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down, self.up, self.drop = nn.Linear(4, 2), nn.Linear(2, 4), nn.Dropout(0.5)
        self.offset = jg.to_tensor([1.0, 2.0])

    @jg.to_static(input_spec=ROWS)
    def forward(self, x):
        return self.up(self.encode(x))

    @jg.to_static(input_spec=ROWS)
    def encode(self, x):
        return self.drop(self.down(x)) + self.offset

    @jg.to_static
    def decode(self, code, scale=1):
        return {"x": self.up(code) * scale}

    @property
    def costly(self):
        raise AssertionError("saving ran a property")


def test_every_compiled_method_is_kept(reload, tmp_path, capsys):
    net, x, code = Coder(), jg.randn([3, 4]), jg.randn([5, 2])
    net.decode(jg.ones([16, 2]), scale=2)
    net.halve = jg.to_static(lambda x: net.drop(x) / 2, ROWS)
    loaded, warned = reload(net)
    assert not warned and net.training and list(loaded.state_dict()) == list(net.state_dict())
    net.eval()
    for twin in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded)), reload(loaded)[0]):
        assert_close([twin(x), twin.encode(x=x), twin.halve(x)], [net(x), net.encode(x), x / 2])
        assert_close(twin.decode(code), net.decode(code, 2))
    assert main(["dump", str(tmp_path / "net")]) == 0
    assert "program 4 of 4" in capsys.readouterr().out


@pytest.mark.parametrize("wrap", [lambda f: f, jg.to_static(full_graph=True)], ids=["eager", "compiled"])
def test_methods_share_their_weights(reload, wrap):
    loaded, x = reload(net := Coder().eval())[0], jg.randn([3, 4])
    untouched, before = copy.deepcopy(loaded), net.encode(x)
    for layer in (net, loaded):
        optimizer = jg.optimizer.SGD(0.1, parameters=layer.parameters())

        @wrap
        def step(x, layer=layer, optimizer=optimizer):
            layer.encode(x).square().sum().backward()
            optimizer.step()

        step(x)
    assert_close([loaded(x), untouched.encode(x)], [net(x), before])


def test_a_method_that_cannot_be_saved_is_left_out_with_a_warning(reload):
    class Trainer(nn.Linear):
        @jg.to_static
        def uncalled(self, x):
            return x

        @jg.to_static(input_spec=ROWS)
        def shrink(self, x):
            self.bias.set_value(self.bias * x.mean())

        @jg.to_static(input_spec=ROWS)
        def apply(self, x):
            return x

    net, x = Trainer(4, 2), jg.ones([1, 4])
    loaded, warned = reload(net, ROWS)
    assert "`uncalled`: it has no input_spec, and has not been called" in warned
    assert "`shrink`: Trainer.shrink writes to" in warned and "`apply`: a loaded layer has a 'apply'" in warned
    assert not hasattr(loaded, "uncalled") and not hasattr(loaded, "shrink")
    assert_close(loaded(x), net(x))


def test_a_layer_may_be_saved_without_forward(reload):
    class Encoder(nn.Linear):
        @jg.to_static(input_spec=ROWS)
        def encode(self, x):
            return x @ self.weight

    net, x = Encoder(4, 2), jg.ones([1, 4])
    for options in ({}, {"skip_forward": True}):
        loaded, warned = reload(net, **options)
        assert ("without its method `forward`" in warned) == (not options)
        assert_close(loaded.encode(x), net.encode(x))
        with pytest.raises(NotImplementedError, match="saved without forward; it has encode"):
            loaded(x)
    with pytest.raises(ValueError, match="no method that can be saved"):
        reload(nn.Linear(4, 2), skip_forward=True)


OPEN = {
    "one argument": (lambda x: x.reshape([x.shape[0], -1]).mean(1) / x.shape[0], [(16, 2, 2)], [(3, 2, 2)]),
    "traced on one sample": (lambda x: x.tanh(), [(1, 4)], [(5, 4)]),
    "labels": (lambda x, y: (x.sum(1) - y).square().mean(), [(16, 4), (16,)], [(3, 4), (3,)]),
    "two batches": (lambda x, y: x.mean() + y.mean(), [(16, 2), (8, 2)], [(3, 2), (5, 2)]),
    "a row to broadcast": (lambda x, y: x + y, [(16, 4), (1, 4)], [(3, 4), (1, 4)]),
    "a matrix": (lambda x, w: x @ w, [(16, 4), (4, 2)], [(3, 4), (4, 2)]),
    "a matrix first": (lambda w, x: x @ w, [(4, 2), (16, 4)], [(4, 2), (3, 4)]),
    "a matrix as long as the batch": (lambda x, w: x @ w, [(4, 4), (4, 2)], [(3, 4), (4, 2)]),
    "a scalar": (lambda k, x: x * k, [(), (16, 4)], [(), (3, 4)]),
}


@pytest.mark.parametrize("name", OPEN)
def test_examples_leave_the_batch_size_open(reload, name):
    function, *calls = OPEN[name]
    traced, other = ([jg.randn(list(shape)) for shape in shapes] for shapes in calls)
    (compiled := jg.to_static(function))(*traced)
    for loaded, warned in (reload(compiled), reload(function, traced)):
        assert not warned
        assert_close([loaded(*traced), loaded(*other)], [function(*traced), function(*other)])


TABLE = jg.to_tensor(np.arange(8, dtype="float32").reshape(2, 4))
FIXED = {
    "reshape": (lambda x: x.reshape([8]), 2),
    "a table": (lambda x: x + TABLE, 2),
    "one sample against a table": (lambda x: x + TABLE, 1),
    "a list of rows": (lambda x: x.unbind(0), 2),
    "squeeze": (lambda x: x.squeeze(0), 1),
    "the size as a result": (lambda x: (x * 2, x.shape[0]), 2),
}


@pytest.mark.parametrize("name", FIXED)
def test_a_function_that_fixes_its_batch_size_is_saved_at_that_size(reload, name):
    function, size = FIXED[name]
    loaded, warned = reload(function, [x := jg.randn([size, 4])])
    assert "saved at its traced size" in warned
    assert repr(loaded(x)) == repr(function(x))
    with pytest.raises(ValueError, match=rf"saved for x: float32\[{size}, 4\]"):
        loaded(jg.ones([5, 4]))


def test_a_declared_size_stays_fixed(reload):
    loaded, warned = reload(nn.Linear(4, 2), [InputSpec([16, 4])])
    assert not warned
    with pytest.raises(ValueError, match=r"float32\[16, 4\]"):
        loaded(jg.ones([5, 4]))


def test_a_file_of_version_2_opens_with_its_methods():
    """In the fixture, `encode` is `x @ [[1], [2]] + 0.5`, and `forward` doubles that."""
    loaded, x = jg.jit.load(Path(__file__).parent / "fixtures" / "version2.jitgraph"), jg.ones([3, 2])
    assert (loaded.encode(x).tolist(), loaded(x).tolist()) == ([[3.5]] * 3, [[7.0]] * 3)


def test_a_zero_in_a_reshape_does_not_copy_an_axis_of_an_empty_batch(reload):
    loaded, _ = reload(lambda x: x.reshape([0, 0, 2, 3]), [InputSpec([None, 4, 6])])
    assert loaded(jg.ones([5, 4, 6])).shape == [5, 4, 2, 3]
    with pytest.raises(ValueError, match="size of 0 for an empty tensor"):
        loaded(jg.ones([0, 4, 6]))
