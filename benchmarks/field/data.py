"""The weights and inputs of the field suite."""

import math

import numpy as np

from common.data import WORKLOADS, chunks, make, workload  # noqa: F401

HIGH_ORDER = {"schnet_train", "pinn_navier_stokes", "pinn_wide", "vmc_laplacian"}
BOND_CUTOFF, GAUSSIANS = 5.0, 32
PAIR_CUTOFF, VERLET_DT, VERLET_STEPS = 2.5, 0.002, 100
VISCOSITY, DIFFUSION = 0.5, 0.01  # large enough for a wrong top derivative to show in the loss
MODES = 12
RECEIVER_ROW = 1
CLIP_NORM = 8.0
WEIGHT_DECAY = 0.1
MOMENTUM_LR, MOMENTUM = 0.003, 0.9
RESNET_STRIDES = [1, 1, 1, 2, 1, 1, 2, 1, 1]
MOBILENET_STAGES = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
MOBILENET_BLOCKS = [(c, 1 if i else stride) for c, repeats, stride in MOBILENET_STAGES for i in range(repeats)]
RESNET18_BLOCKS = [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]  # channels, stride
BERT_HEADS, GPT_HEADS, GPT_TOKENS = 12, 4, 64


@workload
def schnet_train(r, n):
    """Weights: the embedding; each interaction's filter net, input layer and output net; the read-out.

    Inputs: positions, elements, each atom's molecule, each edge's sender and receiver, energies, forces.
    """
    d, molecules, size, neighbours = n(64), n(16), 21, 12
    weights = [r.normal(10, d)]
    for _ in range(3):
        weights += r.dense(GAUSSIANS, d, d) + r.dense(d, d) + r.dense(d, d, d)
    positions, atoms = r.normal(molecules, size, 3, std=1.5), np.arange(molecules * size)
    nearest = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1).argsort()[..., 1 : neighbours + 1]
    edges = (nearest + atoms[::size, None, None]).ravel(), atoms.repeat(neighbours)
    targets = r.normal(molecules, 1), r.normal(len(atoms), 3)
    weights += r.dense(d, n(32), 1)
    return weights, [positions.reshape(-1, 3), r.labels(len(atoms)), atoms // size, *edges, *targets]


@workload
def md_lennard_jones(r, n):
    """Weights: the side of the periodic box. Inputs: positions near a lattice, velocities."""
    count = n(256)
    side = math.ceil(count ** (1 / 3))
    sites = 1.1 * np.indices([side] * 3, "float32").reshape(3, -1).T[:count]
    return [np.float32(1.1 * side)], [r.normal(count, 3, std=0.03) + sites, r.normal(count, 3)]


@workload
def pinn_navier_stokes(r, n):
    """The net gives the stream function and the pressure. Inputs: points (x, y, t), observed (u, v, p)."""
    weights, inputs = r.dense(3, *[n(50)] * 8, 2), [r.uniform(-1, 1, n(512), 3), r.normal(n(512), 3, std=0.1)]
    return [w.astype("float64") for w in weights], [a.astype("float64") for a in inputs]


@workload
def pinn_wide(r, n):
    """Weights: fixed frequencies, the two encoders, four hidden layers, the read-out.

    Inputs: points (x, t), initial points, initial values.
    """
    d = 2 * n(128)
    points, initial = r.uniform([-1, 0], [1, 1], n(512), 2), r.uniform([-1, 0], [1, 0], n(128), 2)
    x = initial[:, :1]
    return [r.normal(2, d // 2, std=4.0), *r.dense(*[d] * 7, 1)], [points, initial, x * x * np.cos(np.pi * x)]


@workload
def fno_train(r, n):
    """Weights: the lift; each layer's complex weights for the low and the high rows, and its bypass; the projection."""
    d = n(32)
    weights = r.dense(3, d)
    for _ in range(4):
        weights += [r.normal(d, d, MODES, MODES, 2, std=d**-0.5) for _ in range(2)] + r.conv(d, d, 1)
    return weights + r.dense(d, n(128), 1), [r.normal(n(4), 64, 64, 3), r.normal(n(4), 64, 64, 1)]


@workload
def stencil_adjoint(r, n):
    """Weights: the source's shape, and its wavelet. Inputs: velocities in cells per step, observed traces."""
    size = max(8, n(128))
    bump = np.exp(-np.square(np.arange(size, dtype="float32") - size // 2) / 4)
    phase = np.square((np.arange(200, dtype="float32") - 25) / 8)
    wavelet = (1 - 2 * phase) * np.exp(-phase)
    return [np.outer(bump, bump), wavelet], [r.uniform(0.45, 0.55, size, size), r.normal(200, size, std=0.1)]


@workload
def gp_likelihood(r, n):
    """Weights: one vector of the logs of eight length scales and of the signal and noise variances, then the mean."""
    x = r.normal(n(512), 8)
    y = np.sin(x[:, :1] + x[:, 1:2]) + r.normal(n(512), 1, std=0.3)
    return [np.float32([*r.uniform(0.4, 0.9, 8), 0.0, -1.6, 0.3])], [x, y]


@workload
def per_sample_grads(r, n):
    return r.dense(256, n(128), n(64), 10), [r.normal(n(64), 256), r.labels(n(64))]


@workload
def vmc_laplacian(r, n):
    """Weights: eight nuclei; layers for one electron, for it beside the mean of all, and for the orbitals.

    Inputs: each walker's 24 coordinates. Every electron is near its own nucleus, which keeps clear of the nodes.
    """
    nuclei, d = 2.5 * np.indices([2, 2, 2], "float32").reshape(3, 8).T.copy(), n(32)
    weights = [nuclei, *r.dense(32, d), *r.dense(2 * d, d), r.normal(d, 8, std=0.1 * d**-0.5), r.uniform(0.9, 1.1, 8)]
    return weights, [r.normal(n(128), 24, std=0.3) + nuclei.ravel()]


@workload
def lstm_lm_train(r, n):
    """Weights: the embedding; for each of two layers w_ih, w_hh (out, in), b_ih, b_hh; the read-out.

    Inputs: words with Zipf's frequencies, and the words that follow them.
    """
    d = n(128)
    weights = [r.normal(10_000, d)]
    for _ in range(2):
        weights += [r.normal(4 * d, d, std=d**-0.5) for _ in range(2)] + [r.normal(4 * d, std=0.1) for _ in range(2)]
    words = (10_000 ** r.uniform(0, 1, n(16), 33)).astype("int64") - 1
    return weights + r.dense(d, 10_000), [words[:, :-1].copy(), words[:, 1:].copy()]


@workload
def resnet_train(r, n):
    """Weights: each convolution's kernel and its batch norm's weight and bias, a block's shortcut last; the head."""

    def conv_norm(i, o, size):
        return [r.conv(i, o, size)[0], *r.norm(o)]

    c = n(16)
    weights = conv_norm(3, c, 3)
    for stride in RESNET_STRIDES:
        weights += conv_norm(c, c * stride, 3) + conv_norm(c * stride, c * stride, 3)
        weights += conv_norm(c, c * stride, 1) if stride > 1 else []
        c *= stride
    return weights + r.dense(c, 10), [r.normal(n(32), 3, 32, 32), r.labels(n(32))]


@workload
def mobilenet_infer(r, n):
    """Weights: each convolution's kernel and its batch norm's weight, bias, variance and mean; the head."""

    def conv_norm(i, o, size):
        return [1.2 * r.conv(i, o, size)[0], *r.norm(o), *r.norm(o)]  # a gain at which the image reaches the logits

    weights, before = conv_norm(3, 32, 3), 32
    for i, (channels, _) in enumerate(MOBILENET_BLOCKS):
        hidden = 6 * before if i else before  # the first block does not expand
        weights += conv_norm(before, hidden, 1) if i else []
        weights += conv_norm(1, hidden, 3) + conv_norm(hidden, channels, 1)
        before = channels
    return weights + conv_norm(before, 1280, 1) + r.dense(1280, 1000), [r.normal(1, 3, n(224), n(224))]


@workload
def resnet18(r, n):
    """Weights: as MobileNet's, with a block's shortcut last."""

    def conv_norm(i, o, size):
        return [r.conv(i, o, size)[0], *r.norm(o), *r.norm(o)]

    weights, before = conv_norm(3, 64, 7), 64
    for channels, stride in RESNET18_BLOCKS:
        weights += conv_norm(before, channels, 3) + conv_norm(channels, channels, 3)
        weights += conv_norm(before, channels, 1) if stride > 1 else []
        before = channels
    return weights + r.dense(512, 1000), [r.normal(1, 3, n(224), n(224))]


def folded_norms(weights):
    """For the peers: the weights with each batch norm folded into a kernel and a bias."""
    folded = []
    for kernel, scale, shift, variance, mean in chunks(weights[:-2], 5):
        scale = scale / np.sqrt(variance + np.float32(1e-5))
        folded += [kernel * scale[:, None, None, None], shift - mean * scale]
    return folded + weights[-2:]


def transformer_layers(r, d, count):
    """For each layer: query, key, value and output projections, the feed-forward pair, two layer norms."""
    return [w for _ in range(count) for w in r.dense(d, d, d, d, d, 4 * d, d) + r.norm(d) + r.norm(d)]


def joined_projections(weights):
    """For the peers: `transformer_layers` with query, key and value as one layer, which leaves 12 arrays of 16."""
    return [w for layer in chunks(weights, 16) for w in (np.hstack(layer[:6:2]), np.hstack(layer[1:6:2]), *layer[6:])]


@workload
def bert_infer(r, n):
    """Weights: word and position embeddings, their layer norm, the layers. Inputs: words, where 0 is padding."""
    d, length = BERT_HEADS * n(32), n(128)
    words = 1 + r.labels(1, length, classes=9_999)
    words[:, length - length // 8 :] = 0
    return [r.normal(10_000, d), r.normal(length, d), *r.norm(d), *transformer_layers(r, d, 4)], [words]


@workload
def gpt_decode(r, n):
    """Weights: word and position embeddings, the last layer norm, the read-out, the layers. Inputs: the first word."""
    d = GPT_HEADS * n(64)
    weights = [r.normal(4096, d), r.normal(GPT_TOKENS, d), *r.norm(d), *r.dense(d, 4096)]
    return weights + transformer_layers(r, d, 4), [r.labels(1, classes=4096)]
