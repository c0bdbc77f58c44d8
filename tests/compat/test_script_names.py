"""What training scripts reach for around the model."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import amp, nn, static
from jitgraph.nn import functional as F
from jitgraph.vision import transforms

BOTH_MODES = pytest.mark.parametrize("jit", [lambda f: f, jg.to_static(full_graph=True)], ids=["eager", "compiled"])


@BOTH_MODES
def test_mixed_precision_changes_no_value(jit):
    layer, scaler = nn.Linear(2, 1, nn.initializer.Constant(1.0)), amp.GradScaler(init_loss_scaling=1024)
    layer, stepper = amp.decorate(layer, jg.optimizer.SGD(0.5, layer.parameters()), level="O2")

    @jit
    def step(x):
        with amp.auto_cast(level="O2"), static.amp.fp16_guard():
            loss = layer(x).sum()
        scaler.scale(loss).backward()
        scaler.step(stepper)
        scaler.update()
        return loss

    assert step(jg.to_tensor([[1.0, 4.0]])).dtype == jg.float32 and layer.weight.tolist() == [[0.5], [-1]]
    with pytest.raises(ValueError, match="level"):
        amp.auto_cast(level="O3")


@BOTH_MODES
def test_control_flow_as_functions(jit):
    @jit
    def function(x, n):
        chosen = static.nn.cond(x > 0, lambda: x * 2, lambda: -x)
        first = static.nn.case([(x > 5, lambda: x), (x > 0, lambda: x + 1), (x > 9, lambda: x * 0)])
        picked = static.nn.switch_case(n, {3: lambda: x * 3, 1: lambda: x * 1}, lambda: x * 7)
        _, power = static.nn.while_loop(lambda i, y: i < n, lambda i, y: [i + 1, y * x], [n * 0, x * 0 + 1])
        return chosen, first, picked, power

    for x, n, wanted in (2.0, 3, [4, 3, 6, 8]), (-3.0, 2, [3, 0, -21, 9]):
        assert [out.item() for out in function(jg.to_tensor(x), jg.to_tensor(n))] == wanted


def test_image_transforms():
    image = np.arange(12, dtype="uint8").reshape(2, 2, 3)
    pipeline = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.0, 0.1, 0.2], 0.5)])
    tensor, label = pipeline((image, 7))
    np.testing.assert_allclose(tensor.numpy(), ((image / 255 - [0, 0.1, 0.2]) / 0.5).transpose(2, 0, 1), 1e-5)
    assert label == 7 and tensor.dtype == jg.float32
    assert transforms.Normalize(1, 2, "HWC", to_rgb=True)(image)[0, 0].tolist() == [0.5, 0, -0.5]


def test_a_summary_counts_parameters_and_leaves_the_model_alone(capsys):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1D(3), nn.ReLU())
    assert jg.summary(model, (None, 2)) == {"total_params": 21, "trainable_params": 15}
    assert "Linear-1        [[1, 2]]      [1, 3]         9" in capsys.readouterr().out
    assert model[1].training and not model[1]._mean.any() and not model[0]._hook_chain


def test_flags_are_kept_and_one_that_would_act_is_refused():
    jg.set_flags({"FLAGS_cudnn_exhaustive_search": True})
    assert jg.get_flags("FLAGS_cudnn_exhaustive_search") == {"FLAGS_cudnn_exhaustive_search": True}
    with pytest.raises(ValueError, match="FLAGS_check_nan_inf"):
        jg.set_flags({"FLAGS_check_nan_inf": "off"})
    with pytest.raises(ValueError, match="has not been set"):
        jg.get_flags(["FLAGS_nothing"])


def test_layers_keep_the_attributes_that_libraries_read():
    attr = jg.ParamAttr(learning_rate=0.5)
    assert nn.Linear(1, 1, attr)._weight_attr is nn.Conv2D(1, 1, 1, weight_attr=attr)._param_attr is attr
    assert nn.BatchNorm(1, param_attr=attr)._param_attr is nn.BatchNorm2D(1, bias_attr=attr)._bias_attr is attr


def test_converting_to_sync_batch_norm_keeps_the_tensors():
    model, x = nn.Sequential(nn.Conv2D(1, 2, 1), nn.BatchNorm2D(2)), jg.randn([4, 1, 3, 3])
    wanted, state = model(x), model.state_dict()
    model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert type(model[1]) is nn.SyncBatchNorm and model(x).tolist() == wanted.tolist()
    assert all(tensor is state[key] for key, tensor in model.state_dict().items()) and len(state) == 6


def test_spectral_norm_and_fused_linear():
    weight = jg.to_tensor([[3.0, 0.0, 0.0], [0.0, 1.0, 0.0]])
    np.testing.assert_allclose(nn.SpectralNorm([2, 3], power_iters=20)(weight).numpy(), weight.numpy() / 3, 1e-4)
    layer = jg.incubate.nn.FusedLinear(3, 2, nn.initializer.Assign(weight), transpose_weight=True)
    assert layer(jg.ones([1, 3])).tolist() == [[3, 1]]


def test_a_label_that_cannot_be_spelled_has_an_infinite_loss():
    x = jg.zeros([2, 1, 3]).requires_grad_()
    arguments = x, jg.to_tensor([[1, 1]]), jg.to_tensor([2]), jg.to_tensor([2])
    assert F.ctc_loss(*arguments).item() == np.inf
    loss = nn.CTCLoss(zero_infinity=True)(*arguments)
    assert loss.item() == 0 and not jg.grad(loss, x)[0].any()


def test_what_libraries_ask_of_to_static():
    layer, x = jg.nn.Linear(2, 2), jg.ones([1, 2])
    wanted = layer(x).numpy(False)
    jg.jit.to_static(layer, build_strategy=jg.static.BuildStrategy(), full_graph=True)
    np.testing.assert_allclose(layer(x).numpy(), wanted, 1e-5)
    layer.forward.rollback()
    calls = jg.jit.stats().native_calls
    np.testing.assert_array_equal(layer(x).numpy(), wanted)
    assert jg.jit.stats().native_calls == calls


@BOTH_MODES
def test_assign_writes_to_a_parameter(jit):
    weight, x = nn.Linear(1, 2).bias, jg.to_tensor([1.0, 2.0])
    jit(lambda x: jg.assign(x, weight))(x)
    assert weight.tolist() == [1, 2] and weight.is_leaf and not weight.stop_gradient

    def through(x):
        return jg.assign(x * 2, jg.zeros([2]).requires_grad_())

    jit(through)(x.requires_grad_()).sum().backward()
    assert x.grad.tolist() == [2, 2]
