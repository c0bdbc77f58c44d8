"""The workloads as plain eager Paddle, for real Paddle and for jitgraph.

Each takes the NumPy weights and returns `step(*inputs)`.
"""

import math

import data
from common.data import ADAM_LR, chunks
from common.for_paddle import (
    F,
    adam,
    embedding,
    gradient,
    jit,
    jit_inner,
    jit_outer,
    leaf,
    load,
    mlp,
    nn,
    paddle,
    parameter,
    trainer,
)

tensor = paddle.to_tensor


class ShiftedSoftplus(nn.Layer):
    def forward(self, x):
        return F.softplus(x) - math.log(2)


class Interaction(nn.Layer):
    def __init__(self, weights):
        super().__init__()
        self.filter = mlp(weights[:4], ShiftedSoftplus)
        self.before = mlp(weights[4:6], None)
        self.after = mlp(weights[6:], ShiftedSoftplus)

    def forward(self, h, basis, envelope, senders, receivers):
        messages = paddle.gather(self.before(h), senders) * self.filter(basis) * envelope
        return h + self.after(paddle.index_add(paddle.zeros_like(h), receivers, 0, messages))


def schnet_train(weights):
    embed, head = embedding(weights[0]), mlp(weights[-4:], ShiftedSoftplus)
    interactions = [Interaction(w) for w in chunks(weights[1:-4], 10)]
    centres = paddle.linspace(0, data.BOND_CUTOFF, data.GAUSSIANS)

    def loss(positions, elements, molecules, senders, receivers, energies, forces):
        positions = leaf(positions)
        bonds = paddle.gather(positions, senders) - paddle.gather(positions, receivers)
        lengths = bonds.square().sum(1, keepdim=True).sqrt()
        basis = paddle.exp(-10 * (lengths - centres).square())
        envelope = 0.5 * (paddle.cos(lengths * (math.pi / data.BOND_CUTOFF)) + 1)
        h = embed(elements)
        for interaction in interactions:
            h = interaction(h, basis, envelope, senders, receivers)
        energy = paddle.index_add(paddle.zeros_like(energies), molecules, 0, head(h))
        return 0.01 * F.mse_loss(energy, energies) + F.mse_loss(-gradient(energy, positions), forces)

    return trainer(loss, adam(nn.LayerList([embed, head, *interactions])))


def md_lennard_jones(weights):
    box, dt, cutoff = weights[0].item(), data.VERLET_DT, data.PAIR_CUTOFF

    def energy(x):
        d = x.unsqueeze(1) - x.unsqueeze(0)
        d = d - box * paddle.round(d / box)
        r2 = d.square().sum(-1) + cutoff**2 * paddle.eye(x.shape[0])  # a particle is out of its own range
        s6 = (1 / r2) ** 3
        return 2 * ((s6 * s6 - s6) * F.relu(1 - r2 / cutoff**2).square()).sum()

    energy = jit_inner(energy)

    def force(x):
        x = x.detach()
        x.stop_gradient = False
        return -paddle.grad(energy(x), x)[0]

    def step(x, v):
        f = force(x)
        for _ in range(data.VERLET_STEPS):
            v = v + 0.5 * dt * f
            x = x + dt * v
            f = force(x)
            v = v + 0.5 * dt * f
        return x, v

    return jit_outer(step)


def pinn_navier_stokes(weights):
    paddle.set_default_dtype("float64")
    net = mlp(weights, nn.Tanh)

    def loss(points, observed):
        def derivatives(f):
            df = gradient(f, points)
            return df[:, :1], df[:, 1:2], df[:, 2:]

        def momentum(w, p_w):
            w_x, w_y, w_t = derivatives(w)
            return w_t + u * w_x + v * w_y + p_w - data.VISCOSITY * (derivatives(w_x)[0] + derivatives(w_y)[1])

        points = leaf(points)
        out = net(points)
        psi, p = out[:, :1], out[:, 1:]
        (psi_x, psi_y, _), (p_x, p_y, _) = derivatives(psi), derivatives(p)
        u, v = psi_y, -psi_x
        residual = momentum(u, p_x).square().mean() + momentum(v, p_y).square().mean()
        return residual + F.mse_loss(paddle.concat([u, v, p], 1), observed)

    return trainer(loss, adam(net))


class ModifiedMLP(nn.Layer):
    def __init__(self, weights):
        super().__init__()
        self.register_buffer("frequencies", tensor(weights[0]))
        self.u, self.v, *hidden, self.head = [mlp(w, None) for w in chunks(weights[1:], 2)]
        self.hidden = nn.LayerList(hidden)

    def forward(self, points):
        phases = points @ self.frequencies
        h = paddle.concat([paddle.cos(phases), paddle.sin(phases)], 1)
        u, v = paddle.tanh(self.u(h)), paddle.tanh(self.v(h))
        for layer in self.hidden:
            z = paddle.tanh(layer(h))
            h = z * u + (1 - z) * v
        return self.head(h)


def pinn_wide(weights):
    net = ModifiedMLP(weights)

    def loss(points, initial, values):
        points = leaf(points)
        u = net(points)
        du = gradient(u, points)
        u_xx = gradient(du[:, :1], points)[:, :1]
        residual = du[:, 1:] - data.DIFFUSION * u_xx + 5 * u**3 - 5 * u
        return residual.square().mean() + F.mse_loss(net(initial), values)

    return trainer(loss, adam(net))


class FourierLayer(nn.Layer):
    def __init__(self, weights):
        super().__init__()
        self.low, self.high = parameter(weights[0]), parameter(weights[1])
        (self.bypass,) = load([nn.Conv2D(len(weights[2]), len(weights[2]), 1)], weights[2:])

    def forward(self, x):
        m, spectrum = data.MODES, paddle.fft.rfft2(x)
        mixed = paddle.zeros(spectrum.shape, spectrum.dtype)
        mixed[:, :, :m, :m] = paddle.einsum("bixy,ioxy->boxy", spectrum[:, :, :m, :m], paddle.as_complex(self.low))
        mixed[:, :, -m:, :m] = paddle.einsum("bixy,ioxy->boxy", spectrum[:, :, -m:, :m], paddle.as_complex(self.high))
        return F.gelu(paddle.fft.irfft2(mixed, s=x.shape[-2:]) + self.bypass(x))


def fno_train(weights):
    lift, project = mlp(weights[:2], None), mlp(weights[-4:], nn.GELU)
    layers = nn.Sequential(*[FourierLayer(w) for w in chunks(weights[2:-4], 4)])

    def loss(x, target):
        return F.mse_loss(project(layers(lift(x).transpose([0, 3, 1, 2])).transpose([0, 2, 3, 1])), target)

    return trainer(loss, adam(nn.LayerList([lift, layers, project])))


def stencil_adjoint(weights):
    source, wavelet = tensor(weights[0]), tensor(weights[1])

    def misfit(velocity, observed):
        c2, before, u, traces = velocity.square(), paddle.zeros_like(source), paddle.zeros_like(source), []
        for t in range(wavelet.shape[0]):
            p = F.pad(u, [1, 1, 1, 1])
            laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u
            before, u = u, 2 * u - before + c2 * laplacian + wavelet[t] * source
            traces.append(u[data.RECEIVER_ROW])
        return F.mse_loss(paddle.stack(traces), observed)

    misfit = jit_inner(misfit)

    def step(velocity, observed):
        velocity = leaf(velocity)
        loss = misfit(velocity, observed)
        return loss, paddle.grad(loss, velocity)[0]

    return jit_outer(step)


def gp_likelihood(weights):
    hyper = parameter(weights[0])

    def negative_log_likelihood(x, y):
        theta, y = hyper[:-1].exp(), y - hyper[-1]
        z = x / theta[:-2]
        norms = z.square().sum(1)
        distances = norms.unsqueeze(1) + norms - 2 * z @ z.T
        factor = paddle.linalg.cholesky(theta[-2] * paddle.exp(-0.5 * distances) + theta[-1] * paddle.eye(x.shape[0]))
        return 0.5 * (y * paddle.linalg.cholesky_solve(y, factor)).sum() + factor.diagonal().log().sum()

    negative_log_likelihood = jit_inner(negative_log_likelihood)

    def step(x, y):
        loss = negative_log_likelihood(x, y)
        return loss, paddle.grad(loss, hyper)[0]

    return jit_outer(step)


def per_sample_grads(weights):
    net = mlp(weights, nn.ReLU)
    params = net.parameters()

    def loss(x, label):
        return F.cross_entropy(net(x), label)

    loss = jit_inner(loss)

    def step(xs, labels):
        totals = [paddle.zeros_like(p) for p in params]
        for i in range(xs.shape[0]):
            grads = paddle.grad(loss(xs[i : i + 1], labels[i : i + 1]), params)
            norm = paddle.sqrt(sum(g.square().sum() for g in grads))
            factor = paddle.clip(data.CLIP_NORM / norm, max=1.0)
            totals = [total + factor * g for total, g in zip(totals, grads)]
        return totals

    return jit_outer(step)


def vmc_laplacian(weights):
    nuclei = tensor(weights[0])
    single, mixed, orbitals = [mlp(w, None) for w in chunks(weights[1:], 2)]

    def log_psi(x):
        offsets = x.reshape([-1, 8, 1, 3]) - nuclei
        distances = offsets.square().sum(-1).sqrt()
        h = paddle.tanh(single(paddle.concat([offsets.flatten(2), distances], -1)))
        h = h + paddle.tanh(mixed(paddle.concat([h, h.mean(1, keepdim=True).expand_as(h)], -1)))
        return paddle.linalg.slogdet(orbitals(h) * paddle.exp(-distances))[1]

    def kinetic_energy(x):
        x = leaf(x)
        slope = gradient(log_psi(x), x)
        laplacian = 0
        for i in range(x.shape[1]):
            laplacian = laplacian + paddle.grad(slope[:, i], x, retain_graph=True)[0][:, i]
        return -0.5 * (laplacian + slope.square().sum(1))

    return jit(kinetic_energy)


def lstm_lm_train(weights):
    embed, head, d = embedding(weights[0]), mlp(weights[-2:], None), weights[0].shape[1]
    lstm = nn.LSTM(d, d, num_layers=2)
    for i, layer in enumerate(chunks(weights[1:-2], 4)):
        for name, value in zip(["weight_ih", "weight_hh", "bias_ih", "bias_hh"], layer):
            getattr(lstm, f"{name}_l{i}").set_value(value)

    def loss(words, following):
        h, _ = lstm(embed(words))
        return F.cross_entropy(head(h).flatten(0, 1), following.flatten())

    params = nn.LayerList([embed, lstm, head]).parameters()
    return trainer(loss, paddle.optimizer.AdamW(ADAM_LR, parameters=params, weight_decay=data.WEIGHT_DECAY))


def conv_norm(weights, stride=1):
    """A convolution, depthwise if its kernel has one input channel, and a batch norm."""
    kernel, *statistics = weights
    outputs, inputs, size, _ = kernel.shape
    groups = outputs if inputs == 1 else 1
    conv = nn.Conv2D(inputs * groups, outputs, size, stride, size // 2, groups=groups, bias_attr=False)
    norm = nn.BatchNorm2D(outputs)
    for target, value in zip([conv.weight, norm.weight, norm.bias, norm._variance, norm._mean], [kernel, *statistics]):
        target.set_value(value)
    return nn.Sequential(conv, norm)


class BasicBlock(nn.Layer):
    def __init__(self, convs, stride):
        super().__init__()
        self.body = nn.Sequential(conv_norm(next(convs), stride), nn.ReLU(), conv_norm(next(convs)))
        self.shortcut = conv_norm(next(convs), stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.body(x) + self.shortcut(x))


def resnet_train(weights):
    convs = iter(chunks(weights[:-2], 3))
    stem, blocks = conv_norm(next(convs)), [BasicBlock(convs, stride) for stride in data.RESNET_STRIDES]
    net = nn.Sequential(stem, nn.ReLU(), *blocks, nn.AdaptiveAvgPool2D(1), nn.Flatten(), mlp(weights[-2:], None))

    def loss(x, labels):
        return F.cross_entropy(net(x), labels)

    return trainer(loss, paddle.optimizer.Momentum(data.MOMENTUM_LR, data.MOMENTUM, parameters=net.parameters()))


def inference(net):
    net.eval()
    return paddle.no_grad()(jit(net).__call__)


class InvertedResidual(nn.Layer):
    def __init__(self, convs, stride, expands):
        super().__init__()
        expand = [conv_norm(next(convs)), nn.ReLU6()] if expands else []
        self.body = nn.Sequential(*expand, conv_norm(next(convs), stride), nn.ReLU6(), conv_norm(next(convs)))

    def forward(self, x):
        y = self.body(x)
        return x + y if x.shape == y.shape else y


def mobilenet_infer(weights):
    convs = iter(chunks(weights[:-2], 5))
    stem = conv_norm(next(convs), 2), nn.ReLU6()
    blocks = [InvertedResidual(convs, stride, i > 0) for i, (_, stride) in enumerate(data.MOBILENET_BLOCKS)]
    head = conv_norm(next(convs)), nn.ReLU6(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), mlp(weights[-2:], None)
    return inference(nn.Sequential(*stem, *blocks, *head))


def resnet18(weights):
    convs = iter(chunks(weights[:-2], 5))
    stem = conv_norm(next(convs), 2), nn.ReLU(), nn.MaxPool2D(3, 2, 1)
    blocks = [BasicBlock(convs, stride) for _, stride in data.RESNET18_BLOCKS]
    return inference(nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2D(1), nn.Flatten(), mlp(weights[-2:], None)))


class Transformer(nn.Layer):
    def __init__(self, weights, layers, heads, normalize_before):
        super().__init__()
        d = len(weights[2])
        self.words, self.positions = embedding(weights[0]), embedding(weights[1])
        (self.norm,) = load([nn.LayerNorm(d)], weights[2:4])
        self.layers = nn.LayerList()
        for values in chunks(layers, 16):
            layer = nn.TransformerEncoderLayer(d, heads, 4 * d, activation="gelu", normalize_before=normalize_before)
            a = layer.self_attn
            projections = [a.q_proj, a.k_proj, a.v_proj, a.out_proj]
            load([*projections, layer.linear1, layer.linear2, layer.norm1, layer.norm2], values)
            self.layers.append(layer)


class Bert(Transformer):
    def __init__(self, weights):
        super().__init__(weights, weights[4:], data.BERT_HEADS, normalize_before=False)

    def forward(self, words):
        mask = (words == 0).astype("float32").unsqueeze([1, 2]) * -1e4
        x = self.norm(self.words(words) + self.positions(paddle.arange(words.shape[1])))
        for layer in self.layers:
            x = layer(x, mask)
        return x


def bert_infer(weights):
    return inference(Bert(weights))


class Gpt(Transformer):
    def __init__(self, weights):
        super().__init__(weights, weights[6:], data.GPT_HEADS, normalize_before=True)
        self.head = mlp(weights[4:6], None)

    def forward(self, word):
        """The words that follow `word` greedily, and the last one's logits."""
        caches, words = [layer.gen_cache(self.words(word).unsqueeze(1)) for layer in self.layers], []
        for t in range(data.GPT_TOKENS):
            x = (self.words(word) + self.positions.weight[t]).unsqueeze(1)
            for i, layer in enumerate(self.layers):
                x, caches[i] = layer(x, None, caches[i])
            logits = self.head(self.norm(x[:, -1]))
            word = logits.argmax(-1)
            words.append(word)
        return paddle.concat(words), logits


def gpt_decode(weights):
    return inference(Gpt(weights))
