"""The workloads in PyTorch. Each takes the NumPy weights and returns `step(*inputs)`."""

import math

import torch
import torch.nn.functional as F

import data
from common.data import ADAM_LR, chunks
from common.for_torch import COMPILE, adam, channels_last, eager_trainer, gradient, jit, jit_with, leaves, mlp, tensor


def schnet_train(weights):
    centres = torch.linspace(0, data.BOND_CUTOFF, data.GAUSSIANS)

    def shifted_softplus(x):
        return F.softplus(x) - math.log(2)

    def loss(params, positions, elements, molecules, senders, receivers, energies, forces):
        (positions,) = leaves([positions])
        bonds = positions.index_select(0, senders) - positions.index_select(0, receivers)
        lengths = bonds.square().sum(1, keepdim=True).sqrt()
        basis = torch.exp(-10 * (lengths - centres).square())
        envelope = 0.5 * (torch.cos(lengths * (math.pi / data.BOND_CUTOFF)) + 1)
        h = F.embedding(elements, params[0])
        for p in chunks(params[1:-4], 10):
            messages = mlp(p[4:6], h, None).index_select(0, senders) * mlp(p[:4], basis, shifted_softplus) * envelope
            h = h + mlp(p[6:], torch.zeros_like(h).index_add(0, receivers, messages), shifted_softplus)
        energy = torch.zeros_like(energies).index_add(0, molecules, mlp(params[-4:], h, shifted_softplus))
        return 0.01 * F.mse_loss(energy, energies) + F.mse_loss(-gradient(energy, positions), forces)

    return adam(loss, weights)


def md_lennard_jones(weights):
    box, dt, cutoff = weights[0].item(), data.VERLET_DT, data.PAIR_CUTOFF

    def verlet(_, diagonal, x, v, kick):
        """Coordinates come first, so that the pair loops vectorise. Consecutive half kicks are merged."""
        (y,) = leaves([x])
        ds = [c[:, None] - c for c in y]
        r2 = sum((d - box * torch.round(d.detach() / box)).square() for d in ds) + diagonal
        s6 = r2.reciprocal() ** 3
        energy = 2 * ((s6 * s6 - s6) * F.relu(1 - r2 / cutoff**2).square()).sum()
        v = v - kick * torch.autograd.grad(energy, y)[0]
        return x + dt * v, v

    advance, half, whole = jit_with(verlet, []), tensor(dt / 2), tensor(dt)

    def step(x, v):
        diagonal, x, v = cutoff**2 * torch.eye(len(x)), x.T.contiguous(), v.T.contiguous()
        for t in range(data.VERLET_STEPS):
            x, v = advance(diagonal, x, v, whole if t else half)
        return x.T, advance(diagonal, x, v, half)[1].T

    return step


def pinn_navier_stokes(weights):
    def loss(params, points, observed):
        def derivatives(f):
            return gradient(f, points).split(1, 1)

        def momentum(w, p_w):
            w_x, w_y, w_t = derivatives(w)
            return w_t + u * w_x + v * w_y + p_w - data.VISCOSITY * (derivatives(w_x)[0] + derivatives(w_y)[1])

        (points,) = leaves([points])
        psi, p = mlp(params, points, torch.tanh).split(1, 1)
        (psi_x, psi_y, _), (p_x, p_y, _) = derivatives(psi), derivatives(p)
        u, v = psi_y, -psi_x
        residual = momentum(u, p_x).square().mean() + momentum(v, p_y).square().mean()
        return residual + F.mse_loss(torch.cat([u, v, p], 1), observed)

    return adam(loss, weights)


def pinn_wide(weights):
    frequencies = tensor(weights[0])

    def net(params, points):
        phases = points @ frequencies
        h = torch.cat([phases.cos(), phases.sin()], 1)
        u, v = mlp(params[:2], h, None).tanh(), mlp(params[2:4], h, None).tanh()
        gap = u - v
        for layer in chunks(params[4:-2], 2):
            h = torch.addcmul(v, mlp(layer, h, None).tanh(), gap)
        return mlp(params[-2:], h, None)

    def loss(params, points, initial, values):
        (points,) = leaves([points])
        u = net(params, points)
        u_x, u_t = gradient(u, points).split(1, 1)
        residual = u_t - data.DIFFUSION * gradient(u_x, points)[:, :1] + 5 * u**3 - 5 * u
        return residual.square().mean() + F.mse_loss(net(params, initial), values)

    return adam(loss, weights[1:])


def fno_train(weights):
    m = data.MODES

    def spectral(x, low, high):
        """One axis at a time, so that the columns which are dropped are not transformed."""
        spectrum = torch.fft.fft(torch.fft.rfft(x)[..., :m], dim=2).permute(2, 3, 0, 1)
        low, high = spectrum[:m] @ torch.view_as_complex(low), spectrum[-m:] @ torch.view_as_complex(high)
        mixed = torch.cat([low, low.new_zeros(len(spectrum) - 2 * m, *low.shape[1:]), high]).permute(2, 3, 0, 1)
        return torch.fft.irfft(torch.fft.ifft(mixed, dim=2), x.shape[3])

    def loss(params, x, target):
        x = (x @ params[0] + params[1]).permute(0, 3, 1, 2).contiguous()
        for low, high, kernel, bias in chunks(params[2:-4], 4):
            x = F.gelu(spectral(x, low, high) + F.conv2d(x, kernel, bias))
        return F.mse_loss(mlp(params[-4:], x.permute(0, 2, 3, 1).flatten(0, 2), F.gelu), target.view(-1, 1))

    params = leaves(tensor(w.transpose(2, 3, 0, 1, 4).copy() if w.ndim == 5 else w) for w in weights)
    return eager_trainer(jit(loss, cpp_wrapper=False), params, torch.optim.Adam(params, ADAM_LR, fused=True))


def stencil_adjoint(weights):
    source, wavelet = tensor(weights[0]), tensor(weights[1])

    @jit
    def advance(c2, before, u, amplitudes):
        """A few time steps: all of them would take too long to compile."""
        traces = []
        for amplitude in amplitudes:
            p = F.pad(u, [1, 1, 1, 1])
            laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u
            before, u = u, 2 * u - before + c2 * laplacian + amplitude * source
            traces.append(u[data.RECEIVER_ROW])
        return before, u, torch.stack(traces)

    def step(velocity, observed):
        velocity, before, u = leaves([velocity, torch.zeros_like(source), torch.zeros_like(source)])
        c2, traces = velocity.square(), []
        for amplitudes in wavelet.split(4):
            before, u, rows = advance(c2, before, u, amplitudes)
            traces.append(rows)
        loss = F.mse_loss(torch.cat(traces), observed)
        return loss.detach(), *torch.autograd.grad(loss, velocity)

    return step


def gp_likelihood(weights):
    def step(params, x, y):
        (hyper,) = leaves(params)
        theta, y = hyper[:-1].exp(), y - hyper[-1]
        z = x / theta[:-2]
        norms = -0.5 * z.square().sum(1)
        kernel = theta[-2] * torch.addmm(norms[:, None] + norms, z, z.T).exp() + theta[-1] * torch.eye(len(x))
        factor = torch.linalg.cholesky_ex(kernel).L
        loss = 0.5 * torch.linalg.solve_triangular(factor, y, upper=False).square().sum() + factor.diag().log().sum()
        return loss.detach(), *torch.autograd.grad(loss, hyper)

    return jit_with(step, [tensor(w) for w in weights])


def per_sample_grads(weights):
    def loss(params, x, label):
        return F.cross_entropy(mlp(params, x[None], torch.relu), label[None])

    def step(params, xs, labels):
        grads = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))(params, xs, labels)
        norms = torch.stack([g.flatten(1).norm(dim=1) for g in grads]).norm(dim=0)
        factors = (data.CLIP_NORM / norms).clamp(max=1.0)
        return [torch.tensordot(factors, g, 1) for g in grads]

    return jit_with(step, [tensor(w) for w in weights])


def vmc_laplacian(weights):
    def log_psi(params, x):
        offsets = x.view(-1, 1, 3) - params[0]
        distances = offsets.square().sum(-1).sqrt()
        h = mlp(params[1:3], torch.cat([offsets.flatten(1), distances], 1), None).tanh().view(len(x), 8, -1)
        own, shared = params[3].chunk(2)
        h = h + torch.tanh(h @ own + (h.mean(1, keepdim=True) @ shared + params[4]))
        return torch.linalg.slogdet((h @ params[5] + params[6]) * torch.exp(-distances).view(-1, 8, 8))[1].sum()

    def kinetic_energy(params, x):
        slope, pullback = torch.func.vjp(torch.func.grad(lambda x: log_psi(params, x)), x)
        (hessian,) = torch.func.vmap(pullback)(torch.eye(24)[:, None].expand(24, *x.shape))
        return -0.5 * (hessian.diagonal(dim1=0, dim2=2) + slope.square()).sum(1)

    return jit_with(kinetic_energy, [tensor(w) for w in weights])


def lstm_lm_train(weights):
    @jit
    def head_loss(head, h, following):
        return F.cross_entropy(mlp(head, h, None), following)

    def loss(params, words, following):
        # oneDNN's fused LSTM stays outside the compiled part, which would unroll it.
        x = F.embedding(words.T, params[0])
        state = [x.new_zeros(2, *x.shape[1:])] * 2
        h = torch.lstm(x, state, params[1:-2], True, 2, 0.0, True, False, False)[0]
        return head_loss(params[-2:], h.flatten(0, 1), following.T.flatten())

    params = leaves(tensor(w) for w in weights)
    return eager_trainer(loss, params, torch.optim.AdamW(params, ADAM_LR, weight_decay=data.WEIGHT_DECAY, fused=True))


def resnet_train(weights):
    running = [(torch.zeros(len(w)), torch.ones(len(w))) for w in weights[:-2:3]]

    def loss(params, x, labels):
        convs = iter(zip(chunks(params[:-2], 3), running))

        def conv_norm(x, stride=1):
            (kernel, scale, shift), (mean, variance) = next(convs)
            x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
            return F.batch_norm(x, mean, variance, scale, shift, training=True)

        x = conv_norm(channels_last(x)).relu_()
        for stride in data.RESNET_STRIDES:
            y = conv_norm(conv_norm(x, stride).relu_())
            x = y.add_(conv_norm(x, stride) if stride > 1 else x).relu_()
        return F.cross_entropy(mlp(params[-2:], x.mean((2, 3)), None), labels)

    params = leaves(channels_last(tensor(w)) for w in weights)
    return eager_trainer(jit(loss), params, torch.optim.SGD(params, data.MOMENTUM_LR, data.MOMENTUM, fused=True))


class Frozen(torch.nn.Module):
    """`fn(params, *inputs)` as a module, whose weights Inductor and ONNX Runtime may fold and repack."""

    def __init__(self, fn, weights):
        super().__init__()
        self.fn, self.params = fn, torch.nn.ParameterList([channels_last(tensor(w)) for w in weights])
        self.requires_grad_(False).eval()

    def forward(self, *inputs):
        return self.fn(list(self.params), *inputs)


def inference(fn, weights):
    if COMPILE:
        from torch._inductor import config

        config.freezing = True
    return torch.no_grad()(jit(Frozen(fn, weights)).__call__)


def mobilenet(params, x):
    convs = iter(chunks(params[:-2], 2))

    def conv(x, stride=1):
        kernel, bias = next(convs)
        outputs, inputs, size, _ = map(int, kernel.shape)
        return F.conv2d(x, kernel, bias, stride, size // 2, groups=outputs if inputs == 1 else 1)

    def relu6(x):
        return F.hardtanh(x, 0.0, 6.0, inplace=True)

    x = relu6(conv(channels_last(x), 2))
    for i, (_, stride) in enumerate(data.MOBILENET_BLOCKS):
        y = conv(relu6(conv(relu6(conv(x)) if i else x, stride)))
        x = y.add_(x) if x.shape == y.shape else y
    return mlp(params[-2:], F.adaptive_avg_pool2d(relu6(conv(x)), 1).flatten(1), None)


def mobilenet_infer(weights):
    return inference(mobilenet, data.folded_norms(weights))


def resnet(params, x):
    convs = iter(chunks(params[:-2], 2))

    def conv(x, stride=1):
        kernel, bias = next(convs)
        return F.conv2d(x, kernel, bias, stride, int(kernel.shape[-1]) // 2)

    x = F.max_pool2d(conv(channels_last(x), 2), 3, 2, 1).relu_()
    for _, stride in data.RESNET18_BLOCKS:
        y = conv(conv(x, stride).relu_())
        x = y.add_(conv(x, stride) if stride > 1 else x).relu_()
    return mlp(params[-2:], F.adaptive_avg_pool2d(x, 1).flatten(1), None)


def resnet18(weights):
    return inference(resnet, data.folded_norms(weights))


def norm(x, params):
    return F.layer_norm(x, [len(params[0])], *params)


def bert(params, words):
    length, mask = len(params[1]), (words == 0).float()[:, None, None] * -1e4
    x = norm(F.embedding(words[0], params[0]) + params[1], params[2:4])
    for layer in chunks(params[4:], 12):
        q, k, v = mlp(layer[:2], x, None).view(1, length, 3, data.BERT_HEADS, -1).permute(2, 0, 3, 1, 4).unbind()
        mixed = F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).reshape(length, -1)
        x = norm(x + mlp(layer[2:4], mixed, None), layer[8:10])
        x = norm(x + mlp(layer[4:8], x, F.gelu), layer[10:])
    return x[None]


def bert_infer(weights):
    return inference(bert, weights[:4] + data.joined_projections(weights[4:]))


def gpt_logits(params, word, position, attend):
    """One token's pass. `attend(layer number, q, k, v)` keeps the cache."""
    x = F.embedding(word, params[0]) + F.embedding(position, params[1])
    for i, layer in enumerate(chunks(params[6:], 12)):
        q, k, v = mlp(layer[:2], norm(x, layer[8:10]), None).view(3, 1, data.GPT_HEADS, 1, -1).unbind()
        x = x + mlp(layer[2:4], attend(i, q, k, v).reshape(1, -1), None)
        x = x + mlp(layer[4:8], norm(x, layer[10:]), F.gelu)
    return mlp(params[4:6], norm(x, params[2:4]), None)


def gpt_decode(weights):
    shape = 1, data.GPT_HEADS, data.GPT_TOKENS, len(weights[2]) // data.GPT_HEADS
    caches = [(torch.zeros(shape), torch.zeros(shape)) for _ in chunks(weights[6:], 16)]
    positions = torch.arange(data.GPT_TOKENS)

    def next_word(params, word, position):
        def attend(i, q, k, v):
            keys, values = caches[i][0].index_copy_(2, position, k), caches[i][1].index_copy_(2, position, v)
            return F.scaled_dot_product_attention(q, keys, values, visible)

        visible = (positions <= position)[None]
        logits = gpt_logits(params, word, position, attend)
        return logits.argmax(-1), logits

    advance = inference(next_word, weights[:6] + data.joined_projections(weights[6:]))

    def step(word):
        words = []
        for position in positions.split(1):
            word, logits = advance(word, position)
            words.append(word)
        return torch.cat(words), logits

    return step
