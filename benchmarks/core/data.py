"""The weights and inputs of the core suite."""

import numpy as np

from common.data import WORKLOADS, make, workload  # noqa: F401

HIGH_ORDER = {"pinn_burgers", "pinn_biharmonic"}
VISCOSITY = 0.5  # large enough for a wrong u_xx to show in the loss
HEADS = 4
ODE_END = 10.0
ODE_TOLERANCE = 1e-4


@workload
def call_overhead(r, n):
    return [], [r.normal(n(8)), r.normal(n(8))]


@workload
def elementwise(r, n):
    """Inputs: x, bias, gate."""
    return [], [r.normal(n(1024), n(1024)), r.normal(n(1024)), r.normal(n(1024), n(1024))]


@workload
def norm_softmax(r, n):
    """Inputs: x, and the gradient arriving at the output."""
    return r.norm(n(512)), [r.normal(n(2048), n(512)), r.normal(n(2048), n(512))]


@workload
def mlp_train(r, n):
    return r.dense(784, n(256), n(256), 10), [r.normal(n(128), 784), r.labels(n(128))]


@workload
def pinn_burgers(r, n):
    """Inputs: points (x, t), and values that u is also fitted to."""
    points = r.uniform([-1, 0], [1, 1], n(2540), 2)
    return r.dense(2, *[n(20)] * 8, 1), [points, -np.sin(np.pi * points[:, :1])]


@workload
def pinn_biharmonic(r, n):
    """Inputs: points (x, y), values that u is also fitted to, and the source term."""
    points = r.uniform(-2, 2, n(512), 2)
    u = np.sin(points).prod(axis=1, keepdims=True)
    return r.dense(2, *[n(32)] * 3, 1), [points, u, 4 * u]


@workload
def hvp(r, n):
    """Inputs: x, targets, then the vector, one piece per weight."""
    sizes = 64, n(128), n(128), 10
    return r.dense(*sizes), [r.normal(n(128), 64), r.normal(n(128), 10), *r.dense(*sizes)]


@workload
def gru_train(r, n):
    """Weights: input and hidden projections (gates r, z, c), then the read-out. Inputs are time-major."""
    weights = r.dense(32, 3 * n(64)) + r.dense(n(64), 3 * n(64)) + r.dense(n(64), 10)
    return weights, [r.normal(50, n(32), 32), r.labels(n(32))]


@workload
def adaptive_ode(r, n):
    return r.dense(8, n(64), 8), [r.normal(n(16), 8)]


@workload
def transformer_train(r, n):
    """Weights: query, key, value and output projections, the feed-forward pair, two layer norms."""
    d = HEADS * n(32)
    weights = r.dense(d, d, d, d, d, 4 * d, d) + r.norm(d) + r.norm(d)
    return weights, [r.normal(n(16), 64, d), r.normal(n(16), 64, d)]


@workload
def cnn_train(r, n):
    weights = r.conv(1, n(6)) + r.conv(n(6), n(16)) + r.dense(25 * n(16), n(120), n(84), 10)
    return weights, [r.normal(n(64), 1, 28, 28), r.labels(n(64))]


@workload
def matmul(r, n):
    return [], [r.normal(n(1024), n(1024)), r.normal(n(1024), n(1024))]


@workload
def dynamic_batch(r, n):
    """Inputs: eight batches of random sizes."""
    return r.dense(64, n(256), n(256), 10), [r.normal(int(rows), 64) for rows in r.uniform(1, n(200), 8)]
