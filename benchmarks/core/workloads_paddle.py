"""The workloads as plain eager Paddle, for real Paddle and for jitgraph.

Each takes the NumPy weights and returns `step(*inputs)`.
"""

from common.data import SGD_LR
from common.for_paddle import F, adam, gradient, jit, jit_inner, jit_outer, leaf, load, mlp, nn, paddle, trainer
from data import HEADS, ODE_END, ODE_TOLERANCE, VISCOSITY

tensor = paddle.to_tensor


def call_overhead(weights):
    def step(x, y):
        return paddle.tanh(x * y + x)

    return jit(step)


def elementwise(weights):
    def step(x, bias, gate):
        return F.gelu(x + bias, approximate=True) * gate

    return jit(step)


def norm_softmax(weights):
    (norm,) = load([nn.LayerNorm(len(weights[0]))], weights)
    forward = jit_inner(nn.Sequential(norm, nn.Softmax()))

    def step(x, dy):
        x = leaf(x)
        y = forward(x)
        dx, dweight, dbias = paddle.grad(y, [x, norm.weight, norm.bias], dy)
        return y, dx, dweight, dbias

    return jit_outer(step)


def mlp_train(weights):
    net = mlp(weights, nn.ReLU)

    def loss(x, labels):
        return F.cross_entropy(net(x), labels)

    return trainer(loss, adam(net))


def pinn_burgers(weights):
    net = mlp(weights, nn.Tanh)

    def loss(points, target):
        points = leaf(points)
        u = net(points)
        du = gradient(u, points)
        u_x, u_t = du[:, :1], du[:, 1:]
        u_xx = gradient(u_x, points)[:, :1]
        residual = u_t + u * u_x - VISCOSITY * u_xx
        return residual.square().mean() + F.mse_loss(u, target)

    return trainer(loss, adam(net))


def pinn_biharmonic(weights):
    net = mlp(weights, nn.Tanh)

    def laplacian(u, points):
        du = gradient(u, points)
        return gradient(du[:, :1], points)[:, :1] + gradient(du[:, 1:], points)[:, 1:]

    def loss(points, target, source):
        points = leaf(points)
        u = net(points)
        return F.mse_loss(laplacian(laplacian(u, points), points), source) + F.mse_loss(u, target)

    return trainer(loss, adam(net))


def hvp(weights):
    net = mlp(weights, nn.Tanh)
    params = net.parameters()

    def product(x, target, vector):
        grads = paddle.grad(F.mse_loss(net(x), target), params, create_graph=True)
        return paddle.grad(grads, params, vector)

    step = jit(product)
    return lambda x, target, *vector: step(x, target, list(vector))


def gru_train(weights):
    w_ih, b_ih, w_hh, b_hh = weights[:4]
    cell, head = nn.GRUCell(len(w_ih), len(w_hh)), mlp(weights[4:], None)
    cell.set_state_dict({"weight_ih": w_ih.T.copy(), "bias_ih": b_ih, "weight_hh": w_hh.T.copy(), "bias_hh": b_hh})

    def loss(xs, labels):
        h = paddle.zeros([xs.shape[1], cell.hidden_size])
        for t in range(xs.shape[0]):
            _, h = cell(xs[t], h)
        return F.cross_entropy(head(h), labels)

    return trainer(loss, paddle.optimizer.SGD(SGD_LR, parameters=cell.parameters() + head.parameters()))


def adaptive_ode(weights):
    f = mlp(weights, nn.Tanh)

    def step(y):
        with paddle.no_grad():
            t, h, k1 = paddle.zeros([]), paddle.ones([]), f(y)
            while t < ODE_END:
                h = paddle.minimum(h, ODE_END - t)
                k2 = f(y + 0.5 * h * k1)
                k3 = f(y + 0.75 * h * k2)
                trial = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
                k4 = f(trial)
                error = h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4).abs().max() / ODE_TOLERANCE
                if error <= 1:
                    t, y, k1 = t + h, trial, k4
                h = h * paddle.clip(0.9 * error ** (-1 / 3), 0.2, 5.0)
        return y

    return jit(step)


def transformer_train(weights):
    d, hidden = weights[8].shape
    block = nn.TransformerEncoderLayer(d, HEADS, hidden, dropout=0.0)
    a = block.self_attn
    load([a.q_proj, a.k_proj, a.v_proj, a.out_proj, block.linear1, block.linear2, block.norm1, block.norm2], weights)

    def loss(x, target):
        return F.mse_loss(block(x), target)

    return trainer(loss, adam(block))


def cnn_train(weights):
    c1, c2 = len(weights[0]), len(weights[2])
    conv1, conv2 = load([nn.Conv2D(1, c1, 5, padding=2), nn.Conv2D(c1, c2, 5)], weights[:4])
    net = nn.Sequential(
        conv1, nn.ReLU(), nn.MaxPool2D(2), conv2, nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), mlp(weights[4:], nn.ReLU)
    )

    def loss(x, labels):
        return F.cross_entropy(net(x), labels)

    return trainer(loss, adam(net))


def matmul(weights):
    def step(a, b):
        return paddle.matmul(a, b)

    return jit(step)


def dynamic_batch(weights):
    net = jit(mlp(weights, nn.ReLU), input_spec=[paddle.static.InputSpec([None, len(weights[0])], "float32")])

    def step(*batches):
        with paddle.no_grad():
            return [net(x) for x in batches]

    return step
