"""Special values, accuracy, integers and casts.

Special values fill tensors longer than any SIMD register, so vector bodies and loop tails both meet them.
"""

import numpy as np
from jit.cases import array, case, tensor

import jitgraph as paddle

F = paddle.nn.functional
INF, NAN = float("inf"), float("nan")


def cycle(*values, n=19, dtype="float32"):
    return np.resize(np.array(values, dtype), n)


def f32(*truths):
    return [np.asarray(truth).astype("float32") for truth in truths]


# NaN, infinity and rewrites that hold only for real numbers

NAN_LEFT, NAN_RIGHT = cycle(NAN, 2, -3), cycle(1, NAN, -1, 4)


def nan_truth():
    a, b = NAN_LEFT, NAN_RIGHT
    return f32(np.maximum(a, b), np.minimum(a, b), np.clip(a, -1, 1), np.maximum(a, 0), b.max(), b.min())


@case(expect=nan_truth)
def nan_survives_max_min_clip(jit):
    def f(a, b):
        return paddle.maximum(a, b), paddle.minimum(a, b), paddle.clip(a, -1, 1), F.relu(a), b.max(), b.min()

    return jit(f)(tensor(NAN_LEFT), tensor(NAN_RIGHT))


@case
def nan_and_infinity_are_not_assumed_away(jit):
    def f(x):
        tests = paddle.isnan(x), paddle.isfinite(x), x != x, paddle.logical_not(x < 1), x >= 1
        return tests, x - x, x * 0, x / x

    return jit(f)(tensor(cycle(NAN, INF, -INF, 0, 2.5)))


def overflow_truth():
    rows = (INF, -INF, 0.75, -1.5), (INF, INF, 0.75e19, 1.5e19), (120, NAN, 0.75, NAN), (128, -128, 0, 0)
    return [cycle(*row) for row in rows]


@case(expect=overflow_truth)
def overflow_and_rounding_are_not_simplified_away(jit):
    def f(x):
        big = x * 1e19
        return paddle.log(paddle.exp(x)), paddle.sqrt(big * big), paddle.exp(paddle.log(x)), (x + 1e9) - 1e9

    return jit(f)(tensor(cycle(120, -120, 0.75, -1.5)))


@case
def softmax_of_huge_scaled_scores(jit):
    """The row maximum must be subtracted from the same rounded product that it was taken over."""

    def f(x, scale):
        return F.softmax(x * scale), F.softmax(x / 0.3)

    return jit(f)(tensor(array(2, 19) * 1e12), tensor(np.float32(3.7)))


FAR_LOGITS = np.stack([array(19) * 500, array(19, seed=1) + 1000, array(19, seed=2) - 1000])
FAR_LABELS = np.array([FAR_LOGITS[0].argmin(), 3, 18], "int64")


def far_logits_truth():
    x = FAR_LOGITS.astype("float64")
    total = np.logaddexp.reduce(x, axis=1)
    log_p = x - total[:, None]
    return f32(total, log_p, -log_p[range(3), FAR_LABELS].mean(), (np.exp(log_p) - np.eye(19)[FAR_LABELS]) / 3)


@case(expect=far_logits_truth)
def log_probabilities_of_far_apart_logits(jit):
    def f(x, labels):
        return paddle.logsumexp(x, axis=1), F.log_softmax(x), F.cross_entropy(x, labels)

    x = tensor(FAR_LOGITS, grad=True)
    total, log_p, loss = jit(f)(x, tensor(FAR_LABELS))
    loss.backward()
    return total, log_p, loss, x.grad


@case
def fully_masked_row_stays_in_its_row(jit):
    def attend(scores, keep, values):
        weights = F.softmax(paddle.where(keep, scores, paddle.full_like(scores, -INF)))
        weights = paddle.where(keep, weights, paddle.zeros_like(weights))
        return weights @ values

    keep = np.arange(19) < np.array([[19], [0], [1], [7]])
    scores, values = tensor(array(4, 19), grad=True), tensor(array(19, 2, seed=1), grad=True)
    out = jit(attend)(scores, tensor(keep), values)
    out.square().sum().backward()
    return out, scores.grad, values.grad


SATURATING = cycle(-1e4, -200, -50, 50, 200, 1e4)


def saturation_truth():
    step, ramp = SATURATING > 0, np.maximum(SATURATING, 0)
    values = f32(np.sign(SATURATING), step, ramp, ramp, ramp, np.maximum(SATURATING, -1))
    return values, f32(0 * step, 0 * step, step, step, step, step)


@case(expect=saturation_truth)
def activations_saturate_without_nan(jit):
    def f(a, b, c, d, e, g):
        return paddle.tanh(a), F.sigmoid(b), F.softplus(c), F.silu(d), F.gelu(e), F.elu(g)

    xs = [tensor(SATURATING, grad=True) for _ in range(6)]
    ys = jit(f)(*xs)
    sum(y.sum() for y in ys).backward()
    return ys, [x.grad for x in xs]


@case(expect=lambda: f32([0.5] * 3, [0.25] * 3, [0.5] * 3, [-0.25] * 3, [0.5] * 3, [0.5] * 3))
def smooth_activations_have_no_kink_at_zero(jit):
    """Stable formulas use abs and max; differentiating those gives wrong slopes at exactly zero."""

    def f(x):
        derivatives = []
        for y in (F.softplus(x), F.log_sigmoid(x), F.silu(x)):
            (slope,) = paddle.grad(y.sum(), x, create_graph=True)
            derivatives += [slope, paddle.grad(slope.sum(), x)[0]]
        return derivatives

    return jit(f)(tensor(np.zeros(3, "float32"), grad=True))


# Accuracy


@case(rtol=1e-5, atol=0)
def tiny_results_keep_relative_accuracy(jit):
    def f(x, far):
        return paddle.expm1(x), paddle.log1p(x), paddle.tanh(x), paddle.erf(x), F.sigmoid(far), paddle.exp(far)

    return jit(f)(tensor(cycle(1e-12, -3e-8, 2e-5, -4e-3)), tensor(cycle(-18, -35, -70)))


def long_rows():
    return array(2_000_003, 2, low=0.09, high=0.11)


def long_sum_truth():
    x = long_rows().astype("float64")
    return f32(x.sum(), x.mean(), x.sum(axis=0), (x * x).mean(axis=0))


@case(expect=long_sum_truth, rtol=2e-5, atol=0)
def long_float32_sums(jit):
    def f(x):
        return x.sum(), x.mean(), x.sum(axis=0), (x * x).mean(axis=0)

    return jit(f)(tensor(long_rows()))


OFFSET_ROWS = array(3, 1001) + np.float32(3000)


def offset_truth():
    x = OFFSET_ROWS.astype("float64")
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return f32(x.var(1, ddof=1), x.std(ddof=1), normal[:, :4])


@case(expect=offset_truth, rtol=1e-3, atol=5e-3)
def variance_far_from_zero(jit):
    def f(x):
        return x.var(axis=1), x.std(), F.layer_norm(x, [1001])[:, :4]

    return jit(f)(tensor(OFFSET_ROWS))


@case
def reductions_ignore_lanes_past_the_end(jit):
    def f(x):
        return paddle.stack([(-x).max(), x.min(), paddle.exp(-x).sum(), paddle.log(x).mean(), x.prod()])

    g = jit(f)
    return [g(tensor(array(n, seed=n, low=1.01, high=1.2))) for n in (1, 3, 8, 15, 17, 33, 67)]


@case
def argmax_takes_the_first_of_equals(jit):
    def f(x):
        return x.argmax(axis=1), x.argmin(axis=1), x.argmax(axis=0), x.argmax(), x.T.argmax()

    x = np.zeros((3, 37), "float32")
    x[0, [9, 17, 36]] = x[1, [2, 17]] = 1
    x[1, [15, 16, 32]] = -1
    return jit(f)(tensor(x))


# Integers and casts


@case
def integer_division_rounds_down(jit):
    def f(a, b):
        return a // b, a % b, a // 4, a % 4, a // -3, a % -3

    return jit(f)(tensor(cycle(7, -7, 0, -8, 110, dtype="int64")), tensor(cycle(2, -2, 55, -1, dtype="int64")))


@case
def integers_are_exact_and_wrap(jit):
    def f(wide, narrow):
        return wide + 1, wide // 3, wide % 1000, wide.max(), narrow + 1 > narrow, narrow * 3, narrow.sum()

    wide = np.array([2**53 + 1, 2**62 + 5, -(2**60) - 7], "int64")
    return jit(f)(tensor(wide), tensor(np.array([2**31 - 1, 2**30, 5], "int32")))


@case(rtol=0, atol=0)
def cast_round_trips_lose_what_they_should(jit):
    def f(x, wide):
        whole, truth = x.astype("int64").astype("float32"), x.astype("bool").astype("float32")
        return whole, truth, x * (x >= 0).astype("float32"), wide.astype("float32").astype("float64")

    return jit(f)(tensor(cycle(2.75, -2.75, 0.25, 0, 256)), tensor(cycle(0.1, 2**24 + 1, dtype="float64")))


@case(full_graph=False)
def huge_int_is_compared_with_a_float_exactly(jit):
    f = jit(lambda n: (float(2**53) == int(n) + 2**53, int(n) + 2**53 > float(2**53)))
    return [f(paddle.to_tensor(n)) for n in (1, 0, 8)]


@case
def float_is_compared_with_an_int_beyond_all_floats(jit):
    return jit(lambda x: x.item() < 10**400)(paddle.ones([]))


@case
def floats_are_summed_as_this_python_sums_them(jit):
    return jit(lambda x: x * int(sum([0.1] * 10)))(paddle.ones([2]))


@case
def three_factors_that_overflow_in_another_order(jit):
    total = jit(lambda a, b, c: (a[:, :, None] * b[:, None, :] * c[:, :, None]).sum(0))
    return [
        total(paddle.full([9, 33], a), paddle.full([9, 17], 1 / a), paddle.full([9, 33], 1e20)) for a in (1e25, 1.0)
    ]


@case
def a_second_derivative_beside_a_column_that_overflows(jit):
    w, u = tensor(array(2, 8, dtype="float64")), tensor(array(8, 1, dtype="float64"))

    def curvature(x):
        (slope,) = paddle.grad((x @ w).tanh() @ u + x.exp().sum(1, keepdim=True), x, create_graph=True)
        return paddle.grad(slope[:, 0], x, create_graph=True)[0][:, 0]

    return jit(curvature)(tensor([[1.0, 0.0], [0.5, 800.0], [0.3, 0.2], [1.0, -1.0]], True, "float64"))


@case(rtol=0, atol=0)
def python_sums_round_as_this_python_does(jit):
    def f(x, n):
        numbers = [x[0].item(), x[1].item(), x[2].item(), x[3].item()]
        looped = sum(x[i].item() for i in range(n))
        return sum(numbers), looped, sum([*numbers, 1, x[1]]), sum((v for v in numbers if v < 1e9), 0.5)

    step = jit(f)
    rows = [1e100, 1.0, -1e100, 0.5], [0.1, 0.2, 0.3, -0.6], [INF, 1.0, 2.0, 3.0]
    return [step(tensor(row, dtype="float64"), tensor(4)) for row in rows]


# Intermediate results that the dtype cannot hold, and the edges of a domain


@case(expect=lambda: [True] * 3)
def float16_uniform_spans_more_than_float16_holds(jit):
    def f(x):
        return paddle.uniform([500], "float16", -6e4, 6e4), x.clone().uniform_(-6e4, 6e4)

    weight = paddle.create_parameter([500], "float16", default_initializer=paddle.nn.initializer.Uniform(-6e4, 6e4))
    drawn = [t.numpy() for t in (*jit(f)(paddle.zeros([500], "float16")), weight)]
    return [bool(a.dtype == "float16" and -6e4 <= a.min() < -5e4 and 5e4 < a.max() <= 6e4) for a in drawn]


@case(rtol=0, atol=0)
def float16_uniform_is_the_same_draw(jit):
    return jit(lambda: paddle.uniform([50], "float16", -6e4, 6e4, seed=3))()


HALVES = cycle(1, -INF, INF, 65504, NAN, dtype="float16")


@case(expect=lambda: [HALVES, np.maximum(HALVES, 0)])
def float16_bound_out_of_range_limits_nothing(jit):
    return jit(lambda x, high: (paddle.clip(x, -1e5, 1e5), paddle.clip(x, 0, high)))(tensor(HALVES), tensor(1e5))


@case(expect=lambda: (np.array([[3, 4], [3, 4]]) / 12.5**0.5).astype("float16"), rtol=2e-3)
def float16_rms_norm_of_large_and_small_rows(jit):
    return jit(lambda x: F.rms_norm(x, 2, eps=1e-14))(tensor(np.array([[300, 400], [3e-4, 4e-4]], "float16")))


@case(expect=lambda: np.array([1000.5, 1.23], "float16"), rtol=0, atol=0)
def float16_is_rounded_to_decimals(jit):
    return jit(lambda x: paddle.round(x, 2))(tensor(np.array([1000.5, 1.234], "float16")))


PLACES = (-1, -2, -9, -18, -19, -20, -400)


def integers(dtype):
    limits = np.iinfo(dtype)
    sizes = (0, 5, 14, 15, 25, 26, 150, 250, 2**53 + 1, 2**62 + 21, 5 * 10**18, 5 * 10**18 + 1)
    held = [n for size in sizes for n in (size, -size) if limits.min <= n <= limits.max]
    return np.array([*held, limits.min, limits.max], dtype)


def rounded_integers():
    def nearest(a, places):
        limits = np.iinfo(a.dtype)
        return np.array([min(max(round(n, places), limits.min), limits.max) for n in a.tolist()], a.dtype)

    return [[nearest(integers(dtype), places) for places in PLACES] for dtype in ("int64", "int32", "int8", "uint8")]


@case(expect=rounded_integers)
def integers_are_rounded_exactly(jit):
    g = jit(lambda x: [paddle.round(x, places) for places in PLACES])
    return [g(tensor(integers(dtype))) for dtype in ("int64", "int32", "int8", "uint8")]


@case(expect=lambda: [np.array([True, False, True, False]), np.array([True, True, False])])
def sparse_booleans_are_joined_by_or(jit):
    def f(values):
        x = paddle.sparse.sparse_coo_tensor([[0, 0, 2, 2, 3]], values, [4])
        return x.to_dense(), x.coalesce().values()

    return jit(f)(tensor([True, False, True, True, False]))


@case(expect=lambda: cycle(*[np.log(0.7 / 0.3)] * 3, NAN))
def logit_with_eps_above_a_half(jit):
    return jit(lambda x: paddle.logit(x, 0.7))(tensor(cycle(0.1, 0.5, 0.9, NAN)))


STEPS = cycle(NAN, 0, 1, -1, 0), cycle(0.5, NAN, NAN, NAN, 0.5)


@case(expect=lambda: np.heaviside(*STEPS))
def heaviside_keeps_nan(jit):
    return jit(lambda x, y: paddle.heaviside(x, y))(*map(tensor, STEPS))


@case
def a_sum_of_floats_is_not_compensated_after_another_type(jit):
    step = jit(lambda x: sum([x.item(), 1e16, 1.0, -1e16], True))
    return step(tensor(1.0, dtype="float64"))
