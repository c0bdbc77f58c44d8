"""Rows for the ops that no tensor function reaches: composites, convolution, pooling and control flow."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

import jitgraph as jg
from jitgraph._core.tensor import value_of, wrap
from jitgraph.ir import ops
from jitgraph.ir.ops.cond import cond
from jitgraph.ir.ops.loop import loop
from jitgraph.nn import functional as F
from op_table.rows import row

row("F.relu", F.relu, lambda x: np.maximum(x, 0), "nm", any_rank=True, pointwise=True)
row("F.softplus", F.softplus, lambda x: np.logaddexp(x, 0), "nm", any_rank=True, pointwise=True)
row("F.silu", F.silu, lambda x: x * special.expit(x), "nm", any_rank=True)
row("F.gelu", F.gelu, lambda x: x * special.ndtr(x), "nm", any_rank=True)
row(
    "F.gelu tanh",
    lambda x: F.gelu(x, approximate=True),
    lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "nm",
    any_rank=True,
)
row(
    "F.softmax",
    lambda x: [F.softmax(x), F.softmax(x, 0)],
    lambda x: [special.softmax(x, axis) for axis in (-1, 0)],
    "knm",
)
row("Tensor.softmax", lambda x: x.softmax(dim=1), lambda x: special.softmax(x, 1), "nm")
row("F.log_softmax", F.log_softmax, lambda x: special.log_softmax(x, -1), "nm")
row(
    "F.cross_entropy",
    lambda x, label: F.cross_entropy(x, label, reduction="none"),
    lambda x, label: -special.log_softmax(x, -1)[np.arange(len(x)), label],
    "nm n:<m",
)
row(
    "F.nll_loss",
    lambda x, label: F.nll_loss(x, label, reduction="none"),
    lambda x, label: -x[np.arange(len(x)), label],
    "nm n:<m",
)
row(
    "F.binary_cross_entropy",
    lambda p, y: F.binary_cross_entropy(p, y, reduction="none"),
    lambda p, y: -y * np.log(p) - (1 - y) * np.log1p(-p),
    "nm:unit nm:unit",
)
row("F.bilinear", F.bilinear, lambda x, y, w: np.einsum("bi,oij,bj->bo", x, w, y), "nm nk 3mk")


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


row("F.layer_norm", lambda x, w, b: F.layer_norm(x, 5, w, b), lambda x, w, b: standardized(x) * w + b, "n5 5 5")
row("F.layer_norm plain", lambda x: F.layer_norm(x, 5), standardized, "n5")


def windows(x, size, stride):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=0 if size == 3 else -np.inf)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


row(
    "F.conv2d",
    lambda x, w: F.conv2d(x, w, stride=2, padding=1),
    lambda x, w: np.einsum("bcyxij,ocij->boyx", windows(x, 3, 2), w),
    "n25m 3233",
)
row("F.max_pool2d", lambda x: F.max_pool2d(x, 2, 1, 1), lambda x: windows(x, 2, 1).max((-2, -1)), "n23m")


def on_values(function):
    return lambda *tensors: [wrap(ops.identity(out)) for out in function(*map(value_of, tensors))]


def branch(x, y):
    return cond(ops.reduce_sum(y) > 0, lambda: [ops.sin(x) * y], lambda: [x * x])


def recur(x, start):
    def body(index, carries, rows):
        state = ops.tanh(carries[0] * rows[0] + start)
        return [state, state * state]

    return loop(body, [start], [x], x.shape[0])[1:]


def recur_reference(x, start):
    states = [start]
    for line in x:
        states.append(np.tanh(states[-1] * line + start))
    return states[-1], np.square(states[1:])


def mixed(x):
    def finalize(word):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            word = (word ^ word >> shift) * factor % 2**64
        return word ^ word >> 31

    return np.array([finalize(int(word)) for word in x], "uint64").view("int64")


def write_unseen(x, y):
    """The data becomes y's, while gradients still flow as if it were 2 x."""
    doubled = x * 2
    doubled.set_value(y)
    return doubled


class Cube(jg.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad * ctx.saved_tensor()[0].conj() ** 2


row("ir.cond", on_values(branch), lambda x, y: np.sin(x) * y if y.sum() > 0 else x * x, "nm m")
row("ir.loop", on_values(recur), recur_reference, "kn n")
row("ir.mix64", on_values(lambda x: [ops.mix64(x)]), mixed, "n:<m")
row("ir.overlay", write_unseen, lambda x, y: y, "nm nm", orders=0)
row("ir.custom_gradient", Cube.apply, lambda x: x**3, "nm", any_rank=True)


def patches(x):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]), (2, 3), (2, 3))[:, :, ::2]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), 12, 10)


def folded(columns):
    image = np.zeros((len(columns), 2, 3, 4), columns.dtype)
    for tap in range(4):
        image[:, :, tap // 2 : tap // 2 + 2, tap % 2 : tap % 2 + 3] += columns[:, tap::4].reshape(-1, 2, 2, 3)
    return image


def sampled(x, grid, mode):
    places = (grid[..., ::-1] + 1) / 2 * (np.array(x.shape[2:]) - 1)
    planes = [
        [ndimage.map_coordinates(plane, at.T, order=1, mode=mode).T for plane in image] for image, at in zip(x, places)
    ]
    return np.reshape(planes, (*x.shape[:2], *grid.shape[1:3]))


def spelled(logits, label):
    """The CTC loss, by going through every path."""
    chances = special.softmax(logits, 1)
    paths = itertools.product(range(logits.shape[1]), repeat=len(logits))
    paths = [path for path in paths if [key for key, _ in itertools.groupby(path) if key] == label]
    return -np.log(sum(chances[range(len(path)), path].prod() for path in paths))


row("F.unfold", lambda x: F.unfold(x, [2, 3], [2, 1], [1, 0, 0, 2]), patches, "n245", orders=1)
row("F.fold", lambda x: F.fold(x, [3, 4], 2), folded, "n86", orders=1)
row(
    "F.max_unpool2d",
    lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2),
    lambda x: x * (x == x.max((2, 3), keepdims=True)),
    "nm22",
    orders=1,
)
row("F.maxout", lambda x: F.maxout(x, 2), lambda x: np.maximum(x[:, ::2], x[:, 1::2]), "n4m", orders=1)
row(
    "F.local_response_norm",
    lambda x: F.local_response_norm(x, 3, 0.6),
    lambda x: x / (1 + 0.6 * ndimage.uniform_filter1d(x * x, 3, 1, mode="constant")) ** 0.75,
    "nmk",
    orders=2,
)
for padding, mode in {"zeros": "grid-constant", "border": "nearest", "reflection": "mirror"}.items():
    row(
        f"F.grid_sample {padding}",
        lambda x, grid, padding=padding: F.grid_sample(x, grid, padding_mode=padding),
        lambda x, grid, mode=mode: sampled(x, grid, mode),
        "n234 n322",
        orders=2,
    )
row(
    "F.affine_grid",
    lambda theta: F.affine_grid(theta, [2, 1, 2, 3]),
    lambda theta: np.einsum("nij,jhw->nhwi", theta, [*np.meshgrid([-1, 0, 1], [-1, 1]), np.ones((2, 3))]),
    "223",
    orders=1,
)
row(
    "F.ctc_loss",
    lambda x: F.ctc_loss(x, jg.to_tensor([[1, 1], [2, 0]]), jg.to_tensor([4, 3]), jg.to_tensor([2, 1]), 0, "none"),
    lambda x: [[np.array([spelled(x[:, 0], [1, 1]), spelled(x[:3, 1], [2])])]],
    "423",
    orders=2,
)
row(
    "F.hinge_embedding_loss",
    lambda x, y: F.hinge_embedding_loss(x, y.astype("int64") * 2 - 1, reduction="none"),
    lambda x, y: np.where(y, x, np.maximum(1 - x, 0)),
    "nm nm:mask",
    orders=1,
)
row("F.log_loss", F.log_loss, lambda p, y: -y * np.log(p + 1e-4) - (1 - y) * np.log(1 - p + 1e-4), "nm:unit nm:unit")
row(
    "F.dice_loss",
    F.dice_loss,
    lambda p, y: np.mean(1 - 2 * np.take_along_axis(p, y, 1)[:, 0] / (p.sum(1) + 1 + 1e-5)),
    "3m:unit 31:<m",
    orders=1,
)
