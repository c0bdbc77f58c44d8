"""The workloads in JAX. Each takes the NumPy weights and returns `step(*inputs)`."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.jet import jet

import data
from common.data import chunks
from common.for_jax import adam, along, conv, cross_entropy, hwio, jit_with, layer_norm, mlp, mse, stateful

tensor = jnp.asarray
gelu = partial(jax.nn.gelu, approximate=False)


def schnet_train(weights):
    def shifted_softplus(x):
        return jax.nn.softplus(x) - math.log(2)

    def loss(params, positions, elements, molecules, senders, receivers, energies, forces):
        def total_energy(positions):
            lengths = jnp.linalg.norm(positions[senders] - positions[receivers], axis=1, keepdims=True)
            basis = jnp.exp(-10 * jnp.square(lengths - jnp.linspace(0, data.BOND_CUTOFF, data.GAUSSIANS)))
            envelope = 0.5 * (jnp.cos(lengths * (math.pi / data.BOND_CUTOFF)) + 1)
            h = params[0][elements]
            for p in chunks(params[1:-4], 10):
                messages = mlp(p[4:6], h, None)[senders] * mlp(p[:4], basis, shifted_softplus) * envelope
                h += mlp(p[6:], jax.ops.segment_sum(messages, receivers, len(h)), shifted_softplus)
            energy = jax.ops.segment_sum(mlp(params[-4:], h, shifted_softplus), molecules, len(energies))
            return energy.sum(), energy

        slope, energy = jax.grad(total_energy, has_aux=True)(positions)
        return 0.01 * mse(energy, energies) + mse(-slope, forces)

    return adam(loss, weights)


def md_lennard_jones(weights):
    box, dt, cutoff = weights[0].item(), data.VERLET_DT, data.PAIR_CUTOFF

    def energy(x):
        """Coordinates come first, so that the pair loops vectorise."""
        ds = [c[:, None] - c for c in x]
        r2 = sum(jnp.square(d - box * jnp.rint(d / box)) for d in ds) + cutoff**2 * jnp.eye(x.shape[1])
        s6 = (1 / r2) ** 3
        return 2 * ((s6 * s6 - s6) * jnp.square(jax.nn.relu(1 - r2 / cutoff**2))).sum()

    def verlet(_, state):
        x, v, slope = state
        v -= 0.5 * dt * slope
        x += dt * v
        slope = jax.grad(energy)(x)
        return x, v - 0.5 * dt * slope, slope

    def step(_, x, v):
        x, v, _ = lax.fori_loop(0, data.VERLET_STEPS, verlet, (x.T, v.T, jax.grad(energy)(x.T)))
        return x.T, v.T

    return jit_with(step, [])


def pinn_navier_stokes(weights):
    jax.config.update("jax_enable_x64", True)
    angles = np.array([0, 2, 4]) * np.pi / 3
    cos, sin = np.cos(angles), np.sin(angles)

    def loss(params, points, observed):
        def net(p):
            return mlp(params, p, jnp.tanh)

        # Taylor mode: three lines 120 degrees apart give the gradient, the Hessian and the Laplacian's gradient.
        zero, lines = jnp.zeros_like(points), []
        for c, s in zip(cos, sin):
            out, derivatives = jet(net, (points,), ([zero + jnp.array([c, s, 0]), zero, zero],))
            lines.append(derivatives)
        first, second, third = (jnp.stack(order, -1) for order in zip(*lines))
        (psi_x, p_x), (psi_y, p_y) = (first @ (2 / 3 * cos)).T, (first @ (2 / 3 * sin)).T
        psi_xx, psi_yy, psi_xy = (second[:, 0] @ (w / 3) for w in (4 * cos**2 - 1, 4 * sin**2 - 1, 4 * cos * sin))
        laplacian_x, laplacian_y = third[:, 0] @ (8 / 9 * cos), third[:, 0] @ (8 / 9 * sin)
        psi_xt, psi_yt = (along(lambda p, i=i: along(net, p, i)[1], points, 2)[1][:, 0] for i in (0, 1))
        u, v = psi_y, -psi_x
        f = psi_yt + u * psi_xy + v * psi_yy + p_x - data.VISCOSITY * laplacian_y
        g = -psi_xt - u * psi_xx - v * psi_xy + p_y + data.VISCOSITY * laplacian_x
        return jnp.square(f).mean() + jnp.square(g).mean() + mse(jnp.stack([u, v, out[:, 1]], 1), observed)

    return adam(loss, weights)


def pinn_wide(weights):
    def loss(params, points, initial, values):
        def net(p):
            phases = p @ weights[0]
            h = jnp.concatenate([jnp.cos(phases), jnp.sin(phases)], 1)
            u, v = jnp.tanh(mlp(params[:2], h, None)), jnp.tanh(mlp(params[2:4], h, None))
            for layer in chunks(params[4:-2], 2):
                h = v + jnp.tanh(mlp(layer, h, None)) * (u - v)
            return mlp(params[-2:], h, None)

        (u, _), (_, u_xx) = along(lambda p: along(net, p, 0), points, 0)
        residual = along(net, points, 1)[1] - data.DIFFUSION * u_xx + 5 * u**3 - 5 * u
        return jnp.square(residual).mean() + mse(net(initial), values)

    return adam(loss, weights[1:])


def fno_train(weights):
    m = data.MODES

    def spectral(x, low, high):
        """One axis at a time, so that the columns which are dropped are not transformed."""
        spectrum = jnp.fft.fft(jnp.fft.rfft(x)[..., :m].swapaxes(2, 3))
        low = jnp.einsum("biyx,xyio->boyx", spectrum[..., :m], lax.complex(*low))
        high = jnp.einsum("biyx,xyio->boyx", spectrum[..., -m:], lax.complex(*high))
        mixed = jnp.concatenate([low, jnp.zeros_like(spectrum[..., 2 * m :]), high], 3)
        return jnp.fft.irfft(jnp.fft.ifft(mixed).swapaxes(2, 3), x.shape[3])

    def loss(params, x, target):
        x = mlp(params[:2], x, None).transpose(0, 3, 1, 2)
        for low, high, kernel, bias in chunks(params[2:-4], 4):
            bypass = (kernel[:, :, 0, 0] @ x.reshape(*x.shape[:2], -1) + bias[:, None]).reshape(x.shape)
            x = gelu(spectral(x, low, high) + bypass)
        return mse(mlp(params[-4:], x.transpose(0, 2, 3, 1).reshape(target.size, -1), gelu), target.reshape(-1, 1))

    return adam(loss, [w.transpose(4, 2, 3, 0, 1) if w.ndim == 5 else w for w in weights])


def stencil_adjoint(weights):
    def misfit(params, velocity, observed):
        source, wavelet = params

        def advance(state, amplitude):
            before, u = state
            p = jnp.pad(u, 1)
            laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u
            after = 2 * u - before + c2 * laplacian + amplitude * source
            return (u, after), after[data.RECEIVER_ROW]

        c2, zero = jnp.square(velocity), jnp.zeros_like(source)
        return mse(lax.scan(advance, (zero, zero), wavelet)[1], observed)

    return jit_with(jax.value_and_grad(misfit, 1), weights)


def gp_likelihood(weights):
    def negative_log_likelihood(hyper, x, y):
        theta, y = jnp.exp(hyper[:-1]), y - hyper[-1]
        z = x / theta[:-2]
        norms = -0.5 * jnp.square(z).sum(1)
        kernel = theta[-2] * jnp.exp(norms[:, None] + norms + z @ z.T) + theta[-1] * jnp.eye(len(x))
        factor = jnp.linalg.cholesky(kernel, symmetrize_input=False)
        whitened = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * jnp.square(whitened).sum() + jnp.log(factor.diagonal()).sum()

    return jit_with(lambda params, x, y: jax.value_and_grad(negative_log_likelihood)(*params, x, y), weights)


def per_sample_grads(weights):
    def loss(params, x, label):
        return -jax.nn.log_softmax(mlp(params, x, jax.nn.relu))[label]

    def step(params, xs, labels):
        grads = jax.vmap(jax.grad(loss), (None, 0, 0))(params, xs, labels)
        norms = jnp.sqrt(sum(jnp.square(g).reshape(len(g), -1).sum(1) for g in grads))
        return [jnp.tensordot(jnp.minimum(data.CLIP_NORM / norms, 1), g, 1) for g in grads]

    return jit_with(step, weights)


def vmc_laplacian(weights):
    def log_psi(params, x):
        offsets = x.reshape(8, 1, 3) - params[0]
        distances = jnp.linalg.norm(offsets, axis=-1)
        h = jnp.tanh(mlp(params[1:3], jnp.concatenate([offsets.reshape(8, -1), distances], 1), None))
        own, shared = jnp.split(params[3], 2)
        h += jnp.tanh(h @ own + (h.mean(0) @ shared + params[4]))
        return jnp.linalg.slogdet(mlp(params[5:], h, None) * jnp.exp(-distances))[1]

    def kinetic_energy(params, x):
        slope, tangent = jax.linearize(jax.grad(partial(log_psi, params)), x)
        return -0.5 * (jax.vmap(tangent)(jnp.eye(len(x))).trace() + jnp.square(slope).sum())

    return jit_with(jax.vmap(kinetic_energy, (None, 0)), weights)


def lstm_lm_train(weights):
    def lstm(xs, w_ih, w_hh, b_ih, b_hh):
        def cell(state, projected):
            h, c = state
            i, f, g, o = jnp.split(projected + h @ w_hh.T, 4, -1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zero = jnp.zeros_like(xs[0])
        return lax.scan(cell, (zero, zero), xs @ w_ih.T + (b_ih + b_hh))[1]

    def loss(params, words, following):
        h = params[0][words.T]
        for layer in chunks(params[1:-2], 4):
            h = lstm(h, *layer)
        return cross_entropy(mlp(params[-2:], h.reshape(words.size, -1), None), following.T.ravel())

    return adam(loss, weights, decay=data.WEIGHT_DECAY)


def resnet_train(weights):
    def loss(params, x, labels):
        convs, statistics = iter(chunks(params[:-2], 3)), []

        def conv_norm(x, stride=1):
            kernel, scale, shift = next(convs)
            x = conv(x, kernel, stride)
            mean = x.mean((0, 1, 2))
            variance = jnp.square(x).mean((0, 1, 2)) - mean * mean
            statistics.extend([mean, variance])
            return (x - mean) * (scale * lax.rsqrt(variance + 1e-5)) + shift

        x = jax.nn.relu(conv_norm(x.transpose(0, 2, 3, 1)))
        for stride in data.RESNET_STRIDES:
            y = conv_norm(jax.nn.relu(conv_norm(x, stride)))
            x = jax.nn.relu(y + (conv_norm(x, stride) if stride > 1 else x))
        return cross_entropy(mlp(params[-2:], x.mean((1, 2)), None), labels), statistics

    def update(state, *inputs):
        params, velocities, running = state
        (value, statistics), grads = jax.value_and_grad(loss, has_aux=True)(params, *inputs)
        velocities = [data.MOMENTUM * v + g for v, g in zip(velocities, grads)]
        params = [p - data.MOMENTUM_LR * v for p, v in zip(params, velocities)]
        return (params, velocities, [0.9 * old + 0.1 * new for old, new in zip(running, statistics)]), value

    params = [jnp.array(w) for w in hwio(weights)]
    running = [make(len(w)) for w in weights[:-2:3] for make in (jnp.zeros, jnp.ones)]
    return stateful(update, (params, [jnp.zeros_like(p) for p in params], running))


def mobilenet_infer(weights):
    def depthwise(x, kernel, stride):
        """Nine shifted products, which XLA runs faster than a grouped convolution."""
        p, (_, height, width, _) = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), x.shape
        return sum(p[:, i : i + height : stride, j : j + width : stride] * kernel[i, j, 0] for i, j in np.ndindex(3, 3))

    def forward(params, x):
        convs = iter(chunks(params[:-2], 2))

        def layer(x, stride=1):
            kernel, bias = next(convs)
            return (depthwise if kernel.shape[2] == 1 else conv)(x, kernel, stride) + bias

        x = jax.nn.relu6(layer(x.transpose(0, 2, 3, 1), 2))
        for i, (_, stride) in enumerate(data.MOBILENET_BLOCKS):
            y = layer(jax.nn.relu6(layer(jax.nn.relu6(layer(x)) if i else x, stride)))
            x = x + y if x.shape == y.shape else y
        return mlp(params[-2:], jax.nn.relu6(layer(x)).mean((1, 2)), None)

    return jit_with(forward, hwio(data.folded_norms(weights)))


def resnet18(weights):
    def forward(params, x):
        convs = iter(chunks(params[:-2], 2))

        def layer(x, stride=1):
            kernel, bias = next(convs)
            return conv(x, kernel, stride) + bias

        x = jax.nn.relu(layer(x.transpose(0, 2, 3, 1), 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0)))
        for _, stride in data.RESNET18_BLOCKS:
            y = layer(jax.nn.relu(layer(x, stride)))
            x = jax.nn.relu(y + (layer(x, stride) if stride > 1 else x))
        return mlp(params[-2:], x.mean((1, 2)), None)

    return jit_with(forward, hwio(data.folded_norms(weights)))


def bert_infer(weights):
    def forward(params, words):
        x, mask = layer_norm(params[0][words[0]] + params[1], *params[2:4]), (words == 0) * -1e4
        for layer in chunks(params[4:], 12):
            q, k, v = mlp(layer[:2], x, None).reshape(len(x), 3, data.BERT_HEADS, -1).transpose(1, 2, 0, 3)
            mixed = jax.nn.softmax(q @ k.mT * q.shape[-1] ** -0.5 + mask) @ v
            x = layer_norm(x + mlp(layer[2:4], mixed.swapaxes(0, 1).reshape(x.shape), None), *layer[8:10])
            x = layer_norm(x + mlp(layer[4:8], x, gelu), *layer[10:])
        return x[None]

    return jit_with(forward, weights[:4] + data.joined_projections(weights[4:]))


def gpt_decode(weights):
    jax.config.update("jax_enable_x64", True)  # for int64 words; every float stays float32

    def generate(params, word):
        def next_word(state, t):
            word, _, caches = state
            x, written = params[0][word] + params[1][t], []
            for layer, (keys, values) in zip(layers, caches):
                q, k, v = mlp(layer[:2], layer_norm(x, *layer[8:10]), None).reshape(3, data.GPT_HEADS, -1)
                keys, values = keys.at[:, t].set(k), values.at[:, t].set(v)
                scores = jnp.einsum("hd,htd->ht", q, keys) * q.shape[1] ** -0.5
                mixed = jnp.einsum("ht,htd->hd", jax.nn.softmax(scores, where=positions <= t), values)
                x += mlp(layer[2:4], mixed.ravel(), None)
                x += mlp(layer[4:8], layer_norm(x, *layer[10:]), gelu)
                written.append((keys, values))
            logits = mlp(params[4:6], layer_norm(x, *params[2:4]), None)
            return (logits.argmax(), logits, written), logits.argmax()

        layers, positions = chunks(params[6:], 12), jnp.arange(data.GPT_TOKENS)
        empty = jnp.zeros((data.GPT_HEADS, data.GPT_TOKENS, len(params[2]) // data.GPT_HEADS), "float32")
        (_, logits, _), words = lax.scan(next_word, (word[0], params[5], [(empty, empty)] * len(layers)), positions)
        return words, logits[None]

    return jit_with(generate, weights[:6] + data.joined_projections(weights[6:]))
