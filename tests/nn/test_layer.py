"""Layer itself, containers, parameters and initializers."""

import copy
import pickle

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.nn import initializer as init


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 3)
        self.again = self.first
        self.scale = self.create_parameter([1], default_initializer=init.Constant(2.0))
        self.register_buffer("count", jg.zeros([1]))
        self.register_buffer("scratch", jg.zeros([1]), persistable=False)
        self.table = jg.ones([2])

    def forward(self, x):
        self.count = self.count + 1
        return self.first(x) * self.scale


def names(pairs):
    return [name for name, _ in pairs]


def test_traversal():
    net = Net()
    assert names(net.named_parameters()) == ["scale", "first.weight", "first.bias"]
    assert names(net.named_parameters("p", include_sublayers=False)) == ["p.scale"]
    assert len(names(net.named_parameters(remove_duplicate=False))) == 5
    assert names(net.named_buffers()) == ["count", "scratch", "table"]
    assert list(net.state_dict()) == ["scale", "count", "first.weight", "first.bias", "again.weight", "again.bias"]
    assert net.sublayers(include_self=True) == [net, net.first] and list(net.children()) == [net.first]
    visited = []
    assert net.apply(visited.append) is net and visited == [net.first, net]
    assert not net.eval().first.training and net.train().first.training


def test_attributes():
    net = Net()
    with pytest.raises(TypeError, match="holds a Parameter"):
        net.scale = jg.ones([1])
    net.scale = None
    del net.again
    net.table = nn.ReLU()
    assert list(net.state_dict()) == ["count", "first.weight", "first.bias"]
    assert names(net.named_children()) == ["first", "table"] and "first" in dir(net)
    assert not hasattr(net, "again")
    with pytest.raises(KeyError, match="already has"):
        net.add_parameter("first", net.first.bias)


def test_forgetting_the_base_constructor():
    class Careless(nn.Layer):
        def __init__(self):
            self.linear = nn.Linear(1, 1)

    with pytest.raises(ValueError, match=r"super\(\).__init__"):
        Careless()


def test_set_state_dict():
    net, source = Net(), Net()
    assert net.set_state_dict(source.state_dict()) == ([], [])
    np.testing.assert_array_equal(net.first.weight.numpy(), source.first.weight.numpy())
    state = {key: tensor.numpy() + 1 for key, tensor in source.state_dict().items()}
    with pytest.raises(ValueError, match="again.bias"):
        net.set_state_dict(state | {"again.bias": np.zeros(3)})
    assert net.scale.item() == 2
    with pytest.warns(UserWarning, match="'count' was not loaded"):
        assert net.set_state_dict(state | {"count": np.zeros(2, "float32"), "x": 1}) == (["count"], ["count", "x"])
    assert net.scale.item() == 3 and not net.scale.stop_gradient


def test_casting_keeps_the_parameters_and_their_gradients():
    net = Net()
    weight = net.first.weight
    net(jg.ones([1, 2])).backward()
    net.to("cpu", "float64")(jg.ones([1, 2], "float64")).backward()
    assert net.first.weight is weight and {t.dtype for t in (weight, weight.grad, net.table)} == {jg.float64}
    assert weight.grad.tolist() == [[4] * 3] * 2
    with pytest.raises(ValueError, match="CPU only"):
        net.to("gpu")


@pytest.mark.parametrize("compiled", [False, True])
def test_hooks_and_buffers(compiled):
    net, seen = Net(), []
    net.first.weight.set_value(np.ones((2, 3), "float32"))
    call = jg.to_static(lambda x: net(x), full_graph=True) if compiled else net
    before = net.register_forward_pre_hook(lambda layer, inputs: inputs[0] + 1)
    net.register_forward_post_hook(lambda layer, inputs, out: out.sum())
    net.register_forward_post_hook(
        lambda layer, inputs, kwargs, out: seen.append(out.ndim), prepend=True, with_kwargs=True
    )
    assert call(jg.ones([1, 2])).item() == 24
    before.remove()
    assert call(jg.ones([1, 2])).item() == 12
    assert seen == [2, 2] and net.state_dict()["count"].item() == 2


def test_containers():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    layers = nn.LayerList([a, b]).insert(1, c)
    assert list(layers) == [a, c, b] and list(layers[1:]) == [c, b] and layers[-1] is b
    del layers[0]
    assert list(layers.state_dict()) == ["0.weight", "0.bias"]
    with pytest.raises(IndexError):
        layers[2]
    named = nn.Sequential(("squash", b), ("cut", a))
    assert named["cut"] is named[1] is named.cut and named(jg.to_tensor([-1.0])).item() == 0
    table = nn.LayerDict({"a": a, "c": c})
    assert "c" in table and table.pop("a") is a and list(table.state_dict()) == ["c.weight", "c.bias"]
    parameters = nn.ParameterList([c.weight]).append(c.bias)
    assert parameters[-1] is c.bias and list(parameters.state_dict()) == ["0", "1"]
    assert nn.ParameterDict({"w": c.weight}).parameters()[0] is c.weight
    with pytest.raises(TypeError, match="must be a Layer"):
        nn.Sequential(jg.tanh)


def test_automatic_names_and_attributes():
    norm = nn.BatchNorm2D(2, bias_attr=jg.ParamAttr("shift", init.Constant(3), learning_rate=0.5, trainable=False))
    scope = norm.full_name()
    assert scope.startswith("batch_norm2d_") and nn.GRUCell(1, 1).full_name().startswith("gru_cell_")
    assert [p.name for p in norm.parameters()] == [f"{scope}.w_0", "shift", f"{scope}.w_1", f"{scope}.w_2"]
    assert (norm.bias.tolist(), norm.bias.stop_gradient, norm.bias.optimize_attr) == (
        [3, 3],
        True,
        {"learning_rate": 0.5},
    )
    assert nn.Linear(1, 1, bias_attr=False).bias is None


def test_repr():
    assert repr(nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.LeakyReLU(0.2)))) == (
        "Sequential(\n"
        "  (0): Linear(in_features=2, out_features=3, dtype=float32)\n"
        "  (1): Sequential(\n"
        "    (0): LeakyReLU(negative_slope=0.2)\n"
        "  )\n"
        ")"
    )


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_compute_the_same_with_their_own_parameters(duplicate):
    encoder = nn.TransformerEncoderLayer(4, 2, 3, activation="gelu")
    net = nn.Sequential(
        nn.utils.weight_norm(nn.Linear(2, 4)), nn.Softmax(), encoder, nn.BatchNorm(3, "tanh"), nn.LSTM(4, 2)
    )
    x = jg.rand([2, 3, 2])
    wanted = net.eval()(x)[0].numpy()
    twin = duplicate(net)
    for parameter in net.parameters():
        parameter.set_value(jg.zeros_like(parameter))
    np.testing.assert_array_equal(twin(x)[0].numpy(), wanted)
    assert twin[4].weight_ih_l0 is twin[4][0].cell.weight_ih and repr(twin) == repr(net)


@pytest.mark.parametrize(
    ("initializer", "shape", "mean", "deviation", "largest"),
    [
        (None, [100, 500], 0, 0.1 / 3**0.5, 0.1),
        (init.Uniform(1, 3), [50000], 2, 1 / 3**0.5, 3),
        (init.Normal(1, 2), [50000], 1, 2, None),
        (init.TruncatedNormal(1, 0.5, 0, 2), [50000], 1, 0.4398, 2),
        (init.XavierNormal(gain=2), [30, 20, 10, 10], 0, 0.04, None),
        (init.KaimingNormal(), [200, 300], 0, 0.1, None),
        (init.KaimingUniform(None, 1, "leaky_relu", "fan_out"), [25, 600, 4], 0, 0.1, 0.03**0.5),
    ],
)
def test_random_initializers(initializer, shape, mean, deviation, largest):
    jg.seed(0)
    values = jg.create_parameter(shape, "float32", default_initializer=initializer).numpy()
    assert abs(values.mean() - mean) < 0.02 * deviation and abs(values.std() / deviation - 1) < 0.02
    assert largest is None or 0.99 * largest < values.max() <= largest * (1 + 1e-6)


def test_structured_initializers():
    wide = jg.create_parameter([3, 2, 4], "float64", default_initializer=init.Orthogonal(2)).numpy().reshape(3, 8)
    np.testing.assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-12)
    x = jg.rand([1, 4, 5])
    np.testing.assert_allclose(nn.Conv1D(4, 4, 3, padding=1, groups=2, weight_attr=init.Dirac(2))(x).numpy(), x.numpy())
    assert nn.Linear(1, 2, init.Assign(np.array([[1, 2]]))).weight.tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="does not fit"):
        nn.Linear(1, 3, init.Assign([1, 2]))


def test_the_global_initializer_yields_only_to_an_attribute():
    init.set_global_initializer(init.Constant(5), init.Constant(6))
    try:
        norm = nn.LayerNorm(1, bias_attr=init.Constant(7))
    finally:
        init.set_global_initializer(None)
    assert (norm.weight.item(), norm.bias.item(), nn.LayerNorm(1).weight.item()) == (5, 7, 1)


def test_a_regularizer_serves_as_an_attribute():
    decay = jg.regularizer.L2Decay(0.5)
    layer = nn.Linear(2, 2, weight_attr=decay)
    assert layer.weight.regularizer is decay and layer.bias.regularizer is None
