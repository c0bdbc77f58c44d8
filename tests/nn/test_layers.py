"""The layers that hold state or compose others, eagerly and compiled."""

import copy

import numpy as np
import pytest
from scipy.special import expit, softmax

import jitgraph as jg
from jitgraph import nn
from jitgraph.nn import functional as F

T = jg.to_tensor


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return (lambda function: function) if request.param == "eager" else jg.to_static(full_graph=True)


@pytest.fixture(autouse=True)
def seeded_float64():
    jg.seed(0)
    jg.set_default_dtype("float64")
    yield
    jg.set_default_dtype("float32")


def flat(item):
    return [x for part in item for x in flat(part)] if isinstance(item, list | tuple) else [item]


def assert_close(got, wanted):
    for a, b in zip(flat(got), flat(wanted), strict=True):
        a, b = (x.numpy() if jg.is_tensor(x) else x for x in (a, b))
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-10, strict=True)


WRAPPERS = {
    nn.ReLU: (F.relu,),
    nn.ReLU6: (F.relu6,),
    nn.LeakyReLU: (F.leaky_relu, 0.3),
    nn.ELU: (F.elu, 2),
    nn.SELU: (F.selu, 2, 3),
    nn.GELU: (F.gelu, True),
    nn.Sigmoid: (F.sigmoid,),
    nn.Tanh: (F.tanh,),
    nn.Silu: (F.silu,),
    nn.Swish: (F.silu,),
    nn.Mish: (F.mish,),
    nn.Softplus: (F.softplus, 2, 1),
    nn.LogSigmoid: (F.log_sigmoid,),
    nn.Softsign: (F.softsign,),
    nn.Hardtanh: (F.hardtanh, 0, 2),
    nn.Hardsigmoid: (F.hardsigmoid,),
    nn.CELU: (F.celu, 2),
    nn.Hardswish: (F.hardswish,),
    nn.Hardshrink: (F.hardshrink, 1),
    nn.Softshrink: (F.softshrink, 1),
    nn.Tanhshrink: (F.tanhshrink,),
    nn.ThresholdedReLU: (F.thresholded_relu, 0.5, 2),
    nn.GLU: (F.glu, 1),
    nn.Softmax: (F.softmax, 1),
    nn.LogSoftmax: (F.log_softmax, 1),
    nn.Flatten: (jg.flatten, 1, 2),
    nn.Pad2D: (F.pad, [1, 2, 0, 1], "constant", 3),
    nn.Upsample: (F.interpolate, [3, 5], None, "bilinear", True),
    nn.PixelShuffle: (F.pixel_shuffle, 2),
    nn.Dropout2D: (F.dropout2d, 0.3),
    nn.AlphaDropout: (F.alpha_dropout, 0.3),
}


@pytest.mark.parametrize("layer", WRAPPERS)
def test_layers_pass_on_their_settings(layer):
    function, *settings = WRAPPERS[layer]
    x = jg.randn([2, 4, 2, 3]) * 3
    jg.seed(1)
    wanted = function(x, *settings)
    jg.seed(1)
    assert_close(layer(*settings)(x), wanted)


def test_loss_layers_pass_on_their_settings():
    x, y, weight, classes = jg.rand([4, 3]), jg.rand([4, 3]), jg.rand([3]), T([0, 2, 1, 1])
    for layer, function, label, settings in [
        (nn.MSELoss, F.mse_loss, y, ["sum"]),
        (nn.L1Loss, F.l1_loss, y, ["none"]),
        (nn.SmoothL1Loss, F.smooth_l1_loss, y, ["sum", 0.2, False]),
        (nn.KLDivLoss, F.kl_div, y, ["batchmean", True]),
        (nn.BCELoss, F.binary_cross_entropy, y, [weight, "sum"]),
        (nn.BCEWithLogitsLoss, F.binary_cross_entropy_with_logits, y, [weight, "sum", weight * 2]),
        (nn.NLLLoss, F.nll_loss, classes, [weight, 1, "sum"]),
        (nn.CrossEntropyLoss, F.cross_entropy, classes, [weight, 1, "sum", False, 1, False, 0.1]),
    ]:
        assert_close(layer(*settings)(x, label), function(x, label, *settings))


def test_batch_norm_statistics(jit):
    norm, x = nn.BatchNorm1D(2, momentum=0.75, epsilon=0.5), jg.randn([5, 2]) + 3
    call, data = jit(lambda x: norm(x)), x.numpy()
    assert_close(call(x), (data - data.mean(0)) / np.sqrt(data.var(0) + 0.5))
    mean, variance = data.mean(0) / 4, 0.75 + data.var(0) / 4
    norm.eval()
    assert_close(call(x), (data - mean) / np.sqrt(variance + 0.5))
    assert_close([norm._mean, norm._variance], [mean, variance])


def test_shapes_and_keys_of_norms_and_tables():
    layers = nn.LayerList(
        [nn.LayerNorm([2, 3]), nn.InstanceNorm2D(2, bias_attr=False), nn.PReLU(3), nn.Bilinear(2, 3, 4)]
    )
    assert {key: value.shape for key, value in layers.state_dict().items()} == {
        "0.weight": [6], "0.bias": [6], "1.scale": [2], "2._weight": [3], "3.weight": [4, 2, 3], "3.bias": [1, 4],
    }  # fmt: skip
    assert nn.Embedding(3, 2, padding_idx=-1).weight[2].tolist() == [0, 0]
    x = jg.randn([2, 2, 3, 3])
    assert_close(nn.GroupNorm(2, 2)(x), nn.InstanceNorm2D(2)(x))


def projections(cell, x, h):
    w_ih, w_hh, b_ih, b_hh = (parameter.numpy() for parameter in cell.parameters()[:4])
    return x.numpy() @ w_ih.T + b_ih, h.numpy() @ w_hh.T + b_hh


def test_cells(jit):
    gru, lstm, simple = nn.GRUCell(2, 3), nn.LSTMCell(2, 4, proj_size=3), nn.SimpleRNNCell(2, 3, "relu")
    x, h, c = jg.randn([5, 2]), jg.randn([5, 3]), jg.randn([5, 4])
    found = jit(lambda: (gru(x, h), lstm(x, (h, c)), simple(x, h)))()
    (xr, xz, xc), (hr, hz, hc) = (np.split(part, 3, 1) for part in projections(gru, x, h))
    z = expit(xz + hz)
    assert_close(found[0], [z * h.numpy() + (1 - z) * np.tanh(xc + expit(xr + hr) * hc)] * 2)
    assert found[0][0] is found[0][1]
    i, f, g, o = np.split(sum(projections(lstm, x, h)), 4, 1)
    memory = expit(f) * c.numpy() + expit(i) * np.tanh(g)
    hidden = expit(o) * np.tanh(memory) @ lstm.weight_ho.numpy()
    assert_close(found[1], [hidden, hidden, memory])
    assert_close(found[2], [np.maximum(sum(projections(simple, x, h)), 0)] * 2)


class OwnCell(nn.LSTMCell):
    """Not a built-in cell, so it runs step by step."""


@pytest.mark.parametrize("time_major", [False, True])
def test_a_rolled_loop_equals_stepping(jit, time_major):
    rolled = nn.BiRNN(nn.LSTMCell(2, 3), nn.LSTMCell(2, 3), time_major)
    stepped = nn.BiRNN(OwnCell(2, 3), OwnCell(2, 3), time_major)
    stepped.set_state_dict(rolled.state_dict())
    x, lengths = jg.randn([3, 3, 2]), T([1, 3, 2])
    assert_close(*jit(lambda: (rolled(x, None, lengths), stepped(x, None, lengths)))())


def test_padding_changes_nothing():
    gru, x, h = nn.GRU(2, 3, 2, "bidirect"), jg.randn([2, 7, 2]), jg.randn([4, 2, 3])
    outputs, last = gru(x, h, T([7, 4]))
    assert_close([outputs[1:, :4], last[:, 1:]], gru(x[1:, :4], h[:, 1:]))
    assert not outputs[1, 4:].numpy().any()
    assert list(gru.state_dict())[3:5] == ["bias_hh_l0", "weight_ih_l0_reverse"]
    assert gru.state_dict()["1.cell_bw.weight_ih"] is gru.weight_ih_l1_reverse and len(gru.parameters()) == 16


def test_second_derivatives_of_a_recurrence_of_any_length():
    layer = nn.GRU(2, 3, direction="bidirect")
    weight = layer.weight_hh_l0_reverse

    def run(x, lengths):
        total = sum([part.sin().sum() for part in flat(layer(x, None, lengths))])
        slope = jg.grad(total, x, create_graph=True)[0].square().sum()
        return slope.detach(), jg.grad(slope, weight)[0]

    specs = [jg.static.InputSpec([None, None, 2], "float64"), jg.static.InputSpec([None], "int64")]
    compiled, before = jg.to_static(run, input_spec=specs, full_graph=True), jg.jit.stats().compiles
    for lengths in [2, 1, 2], [6, 4]:
        inputs = T(jg.randn([len(lengths), lengths[0], 2]), stop_gradient=False), T(lengths)
        assert_close(compiled(*inputs), run(*inputs))
    assert jg.jit.stats().compiles == before + 1
    start, step, exact, ends = weight.numpy(), jg.randn(weight.shape).numpy(), run(*inputs)[1].numpy(), []
    for distance in 1e-6, -1e-6:
        weight.set_value(start + distance * step)
        ends.append(float(run(*inputs)[0]))
    np.testing.assert_allclose((exact * step).sum(), (ends[0] - ends[1]) / 2e-6, rtol=1e-6)


def test_multi_head_attention(jit):
    layer = nn.MultiHeadAttention(4, 2, kdim=3, vdim=3, need_weights=True)
    x, memory, keep = jg.randn([1, 2, 4]), jg.randn([1, 3, 3]), np.array([[1, 0, 1], [0, 1, 1]])
    q, k, v = (y.numpy().reshape(-1, 2, 2) for y in (layer.q_proj(x), layer.k_proj(memory), layer.v_proj(memory)))
    weights = softmax(np.where(keep, np.einsum("qhd,khd->hqk", q, k) / 2**0.5, -np.inf), -1)
    wanted = layer.out_proj(T(np.einsum("hqk,khd->qhd", weights, v).reshape(1, 2, 4)))
    assert_close(jit(lambda mask: layer(x, memory, memory, mask))(T(keep)), [wanted, weights[None]])


@pytest.mark.parametrize("before", [False, True])
def test_encoder_layer(before):
    block, x = nn.TransformerEncoderLayer(4, 2, 5, normalize_before=before).eval(), jg.randn([2, 3, 4])
    wanted = x
    for norm, part in (
        (block.norm1, block.self_attn),
        (block.norm2, nn.Sequential(block.linear1, nn.ReLU(), block.linear2)),
    ):
        wanted = wanted + part(norm(wanted)) if before else norm(wanted + part(wanted))
    assert_close(block(x), wanted)


def test_decoding_with_a_cache_equals_a_causal_mask(jit):
    model = nn.Transformer(4, 2, 1, 2, 5).eval()
    source, target = jg.randn([2, 4, 4]), jg.randn([2, 2, 4])

    def decode():
        memory, outputs = model.encoder(source), []
        cache = model.decoder.gen_cache(memory)
        for position in range(2):
            output, cache = model.decoder(target[:, position : position + 1], memory, cache=cache)
            outputs.append(output)
        return jg.concat(outputs, 1)

    with jg.no_grad():
        assert_close(jit(decode)(), model(source, target, tgt_mask=model.generate_square_subsequent_mask(2)))
    first, second = (layer.linear1.weight.numpy() for layer in model.decoder.layers)
    assert not np.allclose(first, second)


def test_weight_norm(jit):
    layer, x = nn.Linear(3, 2), jg.randn([4, 3])
    wanted = layer(x)
    call = jit(nn.Sequential(nn.utils.weight_norm(layer, dim=1)))
    assert_close(call(x), wanted)
    layer.weight_g.set_value(layer.weight_g * 2)
    call(x).sum().backward()
    assert_close((layer.weight_v.grad * layer.weight_v).sum(0), np.zeros(2))  # its length has no effect
    assert_close(nn.utils.remove_weight_norm(layer)(x), wanted * 2)
    assert sorted(layer.state_dict()) == ["bias", "weight"]


def test_spectral_norm(jit):
    layer = nn.Linear(3, 2, nn.initializer.Assign([[4, 0], [0, 1], [0, 0]]))
    call = jit(nn.Sequential(nn.utils.spectral_norm(layer, n_power_iterations=5)))
    call(jg.eye(3))
    out = call(jg.eye(3))
    out.sum().backward()
    assert_close(out, np.array([[1, 0], [0, 0.25], [0, 0]]))
    assert_close(layer.weight_orig.grad, np.array([[-1 / 16, 0.25], [0.25, 0.25], [0.25, 0.25]]))
    assert list(copy.deepcopy(layer).state_dict()) == ["bias", "weight_orig", "weight_u", "weight_v"]


@pytest.mark.parametrize(
    ("clip", "wanted"),
    [
        (nn.ClipGradByValue(3.5), [[3, -3.5], [3.5]]),
        (nn.ClipGradByNorm(6), [[3, -4], [6]]),
        (nn.ClipGradByGlobalNorm(6.5), [[1.5, -2], [6]]),
        (nn.ClipGradByGlobalNorm(14), [[3, -4], [12]]),
    ],
)
def test_gradient_clipping(jit, clip, wanted):
    parameter, exempt = (
        jg.create_parameter([1], "float64", attr=jg.ParamAttr(need_clip=need)) for need in (True, False)
    )
    pairs = [(parameter, T([3.0, -4.0])), (exempt, T([99.0])), (parameter, None), (parameter, T([12.0]))]
    first, kept, missing, last = jit(lambda: [grad for _, grad in clip(pairs)])()
    assert [first.tolist(), last.tolist()] == wanted and kept.item() == 99 and missing is None


def test_functions_of_many_parameters(jit):
    layer = nn.Linear(1, 2)

    def step(vector):
        nn.utils.vector_to_parameters(vector, layer.parameters())
        (sum([p.square().sum() for p in layer.parameters()]) / 2).backward()
        norm = nn.utils.clip_grad_norm_(layer.parameters(), 6.5)
        nn.utils.clip_grad_value_(layer.parameters(), 5)
        return norm, nn.utils.parameters_to_vector([p.grad for p in layer.parameters()])

    norm, grads = jit(step)(T([3.0, 4.0, 0.0, -12.0]))
    assert norm.item() == 13 and layer.bias.tolist() == [0, -12]
    np.testing.assert_allclose(grads.numpy(), [1.5, 2, 0, -5], rtol=1e-6)
