"""The workloads in JAX. Each takes the NumPy weights and returns `step(*inputs)`."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.jet import jet

from common.for_jax import adam, along, cross_entropy, jit, jit_with, layer_norm, mlp, mse, sgd
from data import HEADS, ODE_END, ODE_TOLERANCE, VISCOSITY

tensor = jnp.asarray


def call_overhead(weights):
    return jit(lambda x, y: jnp.tanh(x * y + x))


def elementwise(weights):
    return jit(lambda x, bias, gate: jax.nn.gelu(x + bias, approximate=True) * gate)


def norm_softmax(weights):
    def step(params, x, dy):
        y, pullback = jax.vjp(lambda *args: jax.nn.softmax(layer_norm(*args)), x, *params)
        return y, *pullback(dy)

    return jit_with(step, weights)


def mlp_train(weights):
    return adam(lambda params, x, labels: cross_entropy(mlp(params, x, jax.nn.relu), labels), weights)


def pinn_burgers(weights):
    def loss(params, points, target):
        def net(p):
            return mlp(params, p, jnp.tanh)

        (u, u_x), (_, u_xx) = along(lambda p: along(net, p, 0), points, 0)
        _, u_t = along(net, points, 1)
        return jnp.square(u_t + u * u_x - VISCOSITY * u_xx).mean() + mse(u, target)

    return adam(loss, weights)


def pinn_biharmonic(weights):
    def loss(params, points, target, source):
        # Taylor mode: the biharmonic is 8/9 of the sum of fourth derivatives along three lines 60 degrees apart.
        zero, total = jnp.zeros_like(points), 0
        for direction in (1, 0), (0.5, 0.75**0.5), (-0.5, 0.75**0.5):
            series = [zero + jnp.array(direction), zero, zero, zero]
            u, derivatives = jet(lambda p: mlp(params, p, jnp.tanh), (points,), (series,))
            total += derivatives[3]
        return mse(8 / 9 * total, source) + mse(u, target)

    return adam(loss, weights)


def hvp(weights):
    def step(params, x, target, *vector):
        return jax.jvp(jax.grad(lambda p: mse(mlp(p, x, jnp.tanh), target)), (params,), (list(vector),))[1]

    return jit_with(step, weights)


def gru_train(weights):
    def loss(params, xs, labels):
        w_ih, b_ih, w_hh, b_hh, w_out, b_out = params

        def cell(h, x):
            x_r, x_z, x_c = jnp.split(x @ w_ih + b_ih, 3, -1)
            h_r, h_z, h_c = jnp.split(h @ w_hh + b_hh, 3, -1)
            c = jnp.tanh(x_c + jax.nn.sigmoid(x_r + h_r) * h_c)
            return c + jax.nn.sigmoid(x_z + h_z) * (h - c), None

        h, _ = lax.scan(cell, jnp.zeros((xs.shape[1], len(w_hh))), xs)
        return cross_entropy(h @ w_out + b_out, labels)

    return sgd(loss, weights)


def adaptive_ode(weights):
    def step(params, y):
        def f(y):
            return mlp(params, y, jnp.tanh)

        def attempt(state):
            t, h, y, k1 = state
            h = jnp.minimum(h, ODE_END - t)
            k2 = f(y + 0.5 * h * k1)
            k3 = f(y + 0.75 * h * k2)
            trial = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
            k4 = f(trial)
            error = h * jnp.abs(-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4).max() / ODE_TOLERANCE
            t, y, k1 = (jnp.where(error <= 1, new, old) for new, old in ((t + h, t), (trial, y), (k4, k1)))
            return t, h * jnp.clip(0.9 * error ** (-1 / 3), 0.2, 5.0), y, k1

        return lax.while_loop(lambda state: state[0] < ODE_END, attempt, (jnp.zeros(()), jnp.ones(()), y, f(y)))[2]

    return jit_with(step, weights)


def transformer_train(weights):
    def loss(params, x, target):
        batch, length, d = x.shape
        x = x.reshape(-1, d)
        q, k, v = ((x @ params[i] + params[i + 1]).reshape(batch, length, HEADS, -1).swapaxes(1, 2) for i in (0, 2, 4))
        mixed = jax.nn.softmax(q @ k.mT * (d // HEADS) ** -0.5) @ v
        x = layer_norm(x + mixed.swapaxes(1, 2).reshape(-1, d) @ params[6] + params[7], *params[12:14])
        x = layer_norm(x + mlp(params[8:12], x, jax.nn.relu), *params[14:])
        return mse(x, target.reshape(-1, d))

    return adam(loss, weights)


def cnn_train(weights):
    def stage(x, w, b, padding):
        x = lax.conv_general_dilated(x, w, (1, 1), padding, dimension_numbers=("NHWC", "OIHW", "NHWC")) + b
        n, height, width, c = x.shape
        return jax.nn.relu(x.reshape(n, height // 2, 2, width // 2, 2, c).max((2, 4)))

    def loss(params, x, labels):
        x = stage(stage(x.transpose(0, 2, 3, 1), *params[:2], "SAME"), *params[2:4], "VALID")
        return cross_entropy(mlp(params[4:], x.transpose(0, 3, 1, 2).reshape(len(x), -1), jax.nn.relu), labels)

    return adam(loss, weights)


def matmul(weights):
    return jit(jnp.matmul)


def dynamic_batch(weights):
    # JAX compiles once for each size; the warm-up has seen them all.
    compiled, params = jax.jit(lambda params, x: mlp(params, x, jax.nn.relu)), [tensor(w) for w in weights]
    return lambda *batches: jax.block_until_ready([compiled(params, x) for x in batches])
