"""Random training steps, at sizes that bring in threads, batch tiling, layout changes and rolled loops."""

from fuzz.programs import Chooser, Program
from hypothesis import strategies as st

TEMPLATE = """\
nn = jg.nn
jg.seed(0)
net = nn.Sequential({layers})
cell = nn.{cell}({width}, {width})
net.to(dtype="{dtype}"), cell.to(dtype="{dtype}")
optimizer = jg.optimizer.Momentum(0.01, parameters=net.parameters() + cell.parameters())


def grad(u, x):
    return jg.grad(u, x, create_graph=True)[0]


def f(x, y, n):
    x = x.detach()
    x.stop_gradient = False
    u = net(x)
{body}
    loss.backward()
    optimizer.step()
    grads = [p.grad.clone() for p in net.parameters() + cell.parameters() if p.grad is not None]
    optimizer.clear_grad()
    return [loss, {outputs}*grads]
"""
SMOOTH = "Tanh", "Silu", "Softplus", "GELU", "Sigmoid"
LOSSES = (
    "loss = (u - y).square().mean()",
    "loss = F.cross_entropy(u, (y[:, 0] > 0).astype('int64') * (u.shape[1] - 1))",
    "loss = ((u - u.mean(0)) * y).sum(1).square().mean()",
    "loss = (u[1:] * u[:-1]).mean() + F.softmax(u, 0).square().sum()",
    "loss = (u.T @ (u * y)).square().mean() / u.shape[0] ** 2",
    "state = None\n    for t in range(17):\n        h, state = cell(u * (t / 9), state)\n    loss = (h * y).mean()",
)
DERIVATIVE_LOSSES = (
    "loss = (grad(u * y, x).square().sum(1) - 1).square().mean()",
    "loss = (grad(grad(u[:, :1], x)[:, :1], x)[:, -1:] * u + y).square().mean()",
)


def _dense(choose, inputs, width, activations):
    layers = []
    for outputs in [*(choose.one(width, choose.between(1, 130)) for _ in range(choose.between(0, 2))), width]:
        norm = choose.one("", "", "", "nn.LayerNorm({}), ", "nn.BatchNorm1D({}), ", "nn.Dropout(0.2), ") * (outputs > 2)
        layers.append(f"nn.Linear({inputs}, {outputs}), {norm.format(outputs)}nn.{choose.one(*activations)}()")
        inputs = outputs
    return layers


@st.composite
def model_programs(draw):
    choose = Chooser(draw)
    width, losses = choose.between(2, 70), LOSSES
    match choose.one("dense", "points", "images", "sequences"):
        case "dense":
            shape = choose.between(2, 700), choose.between(1, 150)
            layers = _dense(choose, shape[1], width, (*SMOOTH, "ReLU"))
        case "points":
            shape, losses = (choose.between(60, 3000), choose.between(1, 3)), DERIVATIVE_LOSSES
            layers = _dense(choose, shape[1], width, SMOOTH)
        case "images":
            shape = choose.between(2, 70), choose.one(1, 3, 16), choose.between(7, 16), choose.between(7, 16)
            channels, options = choose.one(6, 16, 20, 33), [choose.one(3, 1, 4), choose.one(1, 2), choose.one(0, 1)]
            layers = [
                f"nn.Conv2D({shape[1]}, {channels}, *{options})",
                choose.one("nn.ReLU()", f"nn.BatchNorm2D({channels})"),
            ]
            layers += [choose.one("nn.MaxPool2D(2)", "nn.AvgPool2D(2)", "nn.Tanh()")]
            layers += [f"nn.Conv2D({channels}, {channels}, 3, padding=1, groups={choose.one(1, channels)})"]
            layers += ["nn.AdaptiveAvgPool2D(1)", "nn.Flatten()", f"nn.Linear({channels}, {width})"]
        case "sequences":
            heads = choose.one(1, 2, 3)
            shape = choose.between(2, 20), choose.between(1, 40), heads * choose.between(2, 20)
            layers = [f"nn.TransformerEncoderLayer({shape[2]}, {heads}, {width}, 0.0, 'gelu')", "nn.Flatten()"]
            layers += [f"nn.Linear({shape[1] * shape[2]}, {width})"]
    # In float32, rounding moves some of so many values across a kink.
    dtype = "float64" if "ReLU" in str(layers) or "Max" in str(layers) else choose.one("float32", "float64")
    source = TEMPLATE.format(
        layers=", ".join(layers),
        cell=choose.one("GRUCell", "LSTMCell"),
        width=width,
        dtype=dtype,
        body="    " + choose.one(*losses),
        outputs=choose.one("", "u, ", "x.grad, "),
    )
    return Program(source, (shape, (shape[0], 1)), dtype, "none", choose.rarely(5))
