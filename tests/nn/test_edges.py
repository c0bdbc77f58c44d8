"""Kinks, extreme values, randomness and bad arguments of the functionals, eagerly and compiled."""

import numpy as np
import pytest
from scipy import stats

import jitgraph as jg
from jitgraph.ir import special
from jitgraph.ir.composites.definition import prim
from jitgraph.nn import functional as F

T = jg.to_tensor


@pytest.fixture(params=["eager", "compiled"])
def jit(request):
    return (lambda function: function) if request.param == "eager" else jg.to_static(full_graph=True)


def slopes(function, x, orders=1):
    found = [function(x)]
    for _ in range(orders):
        found += jg.grad(found[-1].sum(), x, create_graph=True)
    return found


def test_slopes_at_kinks(jit):
    functions = [F.relu, F.leaky_relu, F.elu, F.relu6, F.hardtanh]
    found = jit(lambda x: [slopes(f, x)[1] for f in functions])(T([0.0, 1.0, 6.0], stop_gradient=False))
    assert [slope.tolist() for slope in found] == [[0, 1, 1], [1, 1, 1], [1, 1, 1], [0, 1, 0], [1, 0, 0]]


def test_stable_forms_have_no_kink_at_zero(jit):
    def run(x):
        return slopes(F.softplus, x, 4) + slopes(lambda x: F.binary_cross_entropy_with_logits(x, jg.ones([1])), x, 2)

    found = [float(d) for d in jit(run)(T([0.0], stop_gradient=False))]
    np.testing.assert_allclose(found, [np.log(2), 0.5, 0.25, 0, -0.125, np.log(2), -0.5, 0.25], atol=1e-7)


@pytest.mark.parametrize("function", [F.softplus, F.silu, F.gelu, lambda x: F.gelu(x, True), F.mish, F.elu])
def test_saturation(jit, function):
    x = T([-1e30, -200.0, 200.0, 1e30], stop_gradient=False)
    value, slope = jit(lambda x: slopes(function, x))(x)
    np.testing.assert_allclose(
        value.numpy() + (function is F.elu) * (x.numpy() < 0), [0, 0, 200, 1e30], atol=1e-30, rtol=1e-6
    )
    np.testing.assert_allclose(slope.numpy(), [0, 0, 1, 1], atol=1e-6)


def test_nan_survives(jit):
    functions = [F.relu, F.relu6, F.leaky_relu, F.elu, F.hardsigmoid, F.hardshrink, F.softshrink, F.thresholded_relu]
    assert all(np.isnan(float(y)) for y in jit(lambda x: [f(x) for f in functions])(T([np.nan])))


def test_impossible_classes_and_certain_probabilities(jit):
    def run(logits, soft, p):
        hard = F.cross_entropy(logits, T([1]))
        return (
            hard,
            F.cross_entropy(logits, soft, soft_label=True),
            *slopes(lambda p: F.binary_cross_entropy(p, T([0.0, 1.0]), reduction="sum"), p),
        )

    found = jit(run)(T([[-np.inf, -500.0, 0.0]]), T([[0.0, 1.0, 0.0]]), T([0.0, 0.0], stop_gradient=False))
    assert [float(loss) for loss in found[:3]] == [500, 500, 100]
    np.testing.assert_allclose(found[3].numpy(), [0, -1e12], rtol=1e-6)


def test_ignored_labels(jit):
    def run(x, some, none):
        return F.cross_entropy(x, some), F.nll_loss(-x - 1, some), F.cross_entropy(x, none, ignore_index=1)

    found = jit(run)(jg.zeros([2, 2]), T([0, -100]), T([1, 1]))
    np.testing.assert_allclose([float(loss) for loss in found], [np.log(2) / 2, 1, 0], rtol=1e-6)


def test_one_hot_and_sequence_mask(jit):
    hot, mask = jit(lambda x: (F.one_hot(x), F.sequence_mask(x, dtype="bool")))(T([2, 0]))
    assert (hot.tolist(), hot.dtype) == ([[0, 0, 1], [1, 0, 0]], jg.float32)
    assert mask.tolist() == [[True, True], [False, False]]


def test_a_length_left_to_no_data_is_zero(jit):
    hot, mask = jit(lambda x: (F.one_hot(x), F.sequence_mask(x, -1)))(jg.zeros([0], "int64"))
    assert hot.shape == mask.shape == [0, 0]


def test_area_resizing_keeps_an_infinity_in_its_window(jit):
    resize = jit(lambda x: F.interpolate(x, [3], mode="area", data_format="NLC"))
    assert resize(T([1, np.inf, 2, 3, 4, 5]).reshape([1, 6, 1])).flatten().tolist() == [np.inf, 2.5, 4.5]


def test_embedding_options(jit):
    table = T([[3.0, 4.0], [6.0, 8.0], [0.0, 0.5]], stop_gradient=False)
    rows = jit(lambda ids: F.embedding(ids, table, max_norm=1.0, scale_grad_by_freq=True))(T([0, 0, 2]))
    rows.sum().backward()
    np.testing.assert_allclose(table.numpy(), [[0.6, 0.8], [6, 8], [0, 0.5]], rtol=1e-6)
    np.testing.assert_array_equal(rows.numpy(), table.numpy()[[0, 0, 2]])
    assert table.grad.tolist() == [[1, 1], [0, 0], [1, 1]]


def test_dropout_draws_the_same_masks_compiled():
    def run(x):
        return F.dropout(x, 0.25), F.dropout2d(x), F.alpha_dropout(x, 0.2), F.gumbel_softmax(x, hard=True)

    x = T(np.random.default_rng(0).normal(size=(8, 20, 12, 10)).astype("float32"))
    jg.seed(3)
    plain, channels, alpha, hard = eager = [y.numpy() for y in run(x)]
    jg.seed(3)
    for got, wanted in zip(jg.to_static(run, full_graph=True)(x), eager):
        np.testing.assert_allclose(got.numpy(), wanted, atol=1e-6)
    assert abs((plain == 0).mean() - 0.25) < 0.02
    np.testing.assert_allclose(plain[plain != 0], x.numpy()[plain != 0] / 0.75, rtol=1e-6)
    assert set((channels == 0).mean((2, 3)).flat) == {0, 1}
    assert abs(alpha.mean()) < 0.03 and abs(alpha.std() - 1) < 0.03
    assert set(hard.flat) == {0, 1} and (hard.sum(-1) == 1).all()


def test_dropout_of_everything(jit):
    x = T([1.0, 2.0], stop_gradient=False)
    assert [y.tolist() for y in jit(lambda x: slopes(lambda x: F.dropout(x, 1.0), x))(x)] == [[0, 0], [0, 0]]


def test_in_place_forms(jit):
    x, y = T([-1.0, 2.0]), T([0.0, 2.0])
    jit(lambda x, y: (F.relu_(x), F.dropout(y, 0.5, training=False, inplace=True, mode="downscale_in_infer")))(x, y)
    assert (x.tolist(), y.tolist()) == ([0, 2], [0, 1])


def test_empty_batches(jit):
    def run(x):
        return (
            F.softmax(x),
            F.softmax(x, 0),
            F.layer_norm(x, 3),
            F.cross_entropy(x, jg.zeros([0], "int64"), reduction="none"),
        )

    assert [y.shape for y in jit(run)(jg.zeros([0, 3]))] == [[0, 3], [0, 3], [0, 3], [0]]


def test_second_derivative_of_bilinear_needs_prim_when_compiled(monkeypatch):
    def run(x):
        return slopes(lambda x: F.bilinear(x, x, jg.ones([1, 2, 2])), x, 2)[2]

    monkeypatch.setattr(prim, "enabled", False)
    x = T([[1.0, 2.0]], stop_gradient=False)
    assert run(x).tolist() == [[4, 4]]
    with pytest.raises(ValueError, match="bilinear_grad' has no grad op"):
        jg.to_static(run, full_graph=True)(x)


@pytest.mark.parametrize("other", [0.0, -0.0, np.nan, np.full((3, 1, 1), -np.inf)])
def test_select_keeps_every_bit(other):
    rng = np.random.default_rng(0)
    keep, x = rng.random((40, 50)) < 0.5, rng.choice(np.float32([np.nan, np.inf, -0.0, 1.5]), (50, 40)).T
    y = np.asarray(other, "float32")
    assert special.select(keep, x, y).tobytes() == np.where(keep, x, y).tobytes()


BAD = [
    (lambda x: F.relu(x.astype("int64")), TypeError, "float tensors"),
    (lambda x: F.relu("text"), TypeError, "relu takes a tensor as `x`"),
    (lambda x: F.softmax(x, 2), ValueError, "axis 2"),
    (lambda x: F.glu(x), ValueError, "even size"),
    (lambda x: F.linear(x, x), ValueError, "cannot multiply"),
    (lambda x: F.linear(x, x.T.astype("float64")), ValueError, "one dtype"),
    (lambda x: F.layer_norm(x, 2), ValueError, "normalized_shape"),
    (lambda x: F.group_norm(x, 2), ValueError, "3 channels"),
    (lambda x: F.batch_norm(x, x[0, :1], x[0]), ValueError, r"shape \[3\]"),
    (lambda x: F.instance_norm(x, use_input_stats=False), ValueError, "running statistics"),
    (lambda x: F.dropout(x, 1.5), ValueError, "between 0 and 1"),
    (lambda x: F.dropout(x, x[0, 0] * 2), ValueError, "between 0 and 1"),
    (lambda x: F.mse_loss(x, x, "average"), ValueError, "reduction"),
    (lambda x: F.cross_entropy(x, x[:, 0].astype("int64") * 3), IndexError, "label 3"),
    (lambda x: F.cross_entropy(x, x[0].astype("int64")), ValueError, "label of cross_entropy"),
    (lambda x: F.cross_entropy(x, x), TypeError, "soft_label"),
    (lambda x: F.nll_loss(x, -x[:, 0].astype("int64")), ValueError, "label -1"),
    (lambda x: F.binary_cross_entropy(x * 2, x), ValueError, "between 0 and 1"),
    (lambda x: F.embedding(-x.astype("int64"), x), ValueError, "id -1"),
    (lambda x: F.one_hot(x.astype("int64"), 1), ValueError, "class 1"),
    (lambda x: F.pad(x, [3, 0], "reflect"), ValueError, "reflection of 3"),
    (lambda x: F.pad(x, [1, 1, 1]), ValueError, "pair"),
    (lambda x: F.interpolate(x[None], [2], 2), ValueError, "either size"),
    (lambda x: F.interpolate(x[None], [2], mode="bilinear"), ValueError, "rank 4"),
]


@pytest.mark.parametrize(("function", "error", "message"), BAD)
def test_bad_arguments(jit, function, error, message):
    with pytest.raises(error, match=message):
        jit(function)(jg.ones([2, 3]))


def test_a_pad_layer_pads_what_its_format_describes():
    x = jg.ones([1, 2, 3, 1])
    assert jg.nn.Pad1D([1, 0, 0, 2], "replicate", data_format="NHWC")(x).shape == [1, 4, 4, 1]
    with pytest.raises(ValueError, match="two for each spatial axis"):
        jg.nn.Pad2D([1, 2, 3])


def test_a_pad_layer_takes_a_numpy_count():
    assert jg.nn.Pad2D(np.int64(1))(jg.ones([1, 1, 1, 1])).shape == [1, 1, 3, 3]


def test_label_smoothing_takes_labels_of_another_dtype():
    logits, classes = jg.randn([4, 3], "float64"), jg.to_tensor([0, 2, 1, 2])
    hard, soft = (F.cross_entropy(logits, y, label_smoothing=0.2).item() for y in (classes, F.one_hot(classes, 3)))
    assert hard == pytest.approx(soft)


def test_a_subclass_finds_the_settings_where_paddle_keeps_them():
    pool = jg.nn.AdaptiveAvgPool2D(1, name="pool")
    assert (pool._output_size, pool._data_format, pool._name) == (1, "NCHW", "pool")
    assert (jg.nn.MaxPool1D(2).kernel_size, jg.nn.MaxPool2D(3).ksize, jg.nn.Dropout().name) == (2, 3, None)


def test_hardtanh_with_crossed_bounds_gives_the_upper_one():
    assert F.hardtanh(jg.to_tensor([-3.0, 0.0, 3.0]), 1.0, -1.0).tolist() == [-1, -1, -1]


def test_one_bias_serves_every_channel():
    assert F.conv1d(jg.ones([1, 1, 1]), jg.ones([2, 1, 1]), jg.ones([1])).tolist() == [[[2], [2]]]


def test_temporal_shift():
    shifted = F.temporal_shift(jg.arange(1.0, 17).reshape([4, 4, 1, 1]), 2).reshape([4, 4])
    assert shifted.tolist() == [[0, 6, 3, 4], [1, 0, 7, 8], [0, 14, 11, 12], [9, 0, 15, 16]]


def test_the_bilinear_initializer_upsamples_as_interpolate_does():
    layer = jg.nn.Conv2DTranspose(1, 1, 4, 2, 1, weight_attr=jg.nn.initializer.Bilinear())
    x = jg.randn([1, 1, 4, 4])
    inside = ..., slice(1, -1), slice(1, -1)
    np.testing.assert_allclose(layer(x)[inside], F.interpolate(x, [8, 8], mode="bilinear")[inside], atol=1e-5)


def test_npair_loss():
    rows = jg.eye(3) * 2
    alone, paired = np.log(np.exp(4) + 2) - np.array([4, 2])
    np.testing.assert_allclose(F.npair_loss(rows, rows, T([1, 1, 0]), 0.5), (alone + 2 * paired) / 3 + 1, 1e-6)


def test_losses_of_likelihoods_and_embeddings(jit):
    x, y, z = np.random.default_rng(0).uniform(0.5, 3, (3, 4, 5))
    sign = np.array([1, -1, -1, 1])

    def losses(x, y, z, sign):
        return [
            jg.nn.SoftMarginLoss()(x[:, 0], sign),
            jg.nn.MultiLabelSoftMarginLoss(z[0], "sum")(x, y / 3),
            jg.nn.PoissonNLLLoss(False, True, 0.5)(x, y),
            jg.nn.GaussianNLLLoss(True)(x, y, z[:, 0]),
            jg.nn.CosineEmbeddingLoss(0.1)(x, y, sign),
            jg.nn.TripletMarginLoss(5, epsilon=0, swap=True)(x, y, z),
        ]

    norm = np.linalg.norm
    cosine = (x * y).sum(1) / norm(x, axis=1) / norm(y, axis=1)
    wanted = [
        np.log1p(np.exp(-sign * x[:, 0])).mean(),
        ((np.log1p(np.exp(x)) - x * y / 3) * z[0]).mean(1).sum(),
        (x - y * np.log(x + 0.5) + (y > 1) * (y * np.log(y) - y + np.log(2 * np.pi * y) / 2)).mean(),
        -stats.norm.logpdf(y, x, np.sqrt(z[:, :1])).mean(),
        np.where(sign > 0, 1 - cosine, cosine - 0.1).mean(),
        (5 + norm(x - y, axis=1) - np.minimum(norm(x - z, axis=1), norm(y - z, axis=1))).mean(),
    ]
    np.testing.assert_allclose([loss.item() for loss in jit(losses)(*map(T, (x, y, z, sign)))], wanted)
