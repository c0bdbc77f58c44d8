"""Random programs under `vmap`, `jvp`, nested `grad` and `recompute`, each with a plainly spelled `reference`."""

from fuzz.control_programs import control_programs
from fuzz.programs import Chooser, Program
from fuzz.tensor_programs import tensor_programs
from hypothesis import strategies as st

TEMPLATE = """

inner, jvp, W = f, jg.incubate.autograd.jvp, jg.arange(36, dtype="float64").reshape([6, 6]).sin()


def loss(x, y, n):
    outputs = [out for out in inner(x * 1, y * 1, n) if out.is_floating_point()]
    return (x**3).sum() + y.sin().sum() + sum((out * (out + 1)).sum().astype("float64") for out in outputs)


def grad(y, x):
    return jg.grad(y, x, create_graph=True)[0]


def samples(x, n):
    return jg.stack([x, -x, x * 0.5 + 0.3, x.sin()]), jg.stack([n, n + 1, n * 0, n])


def curvature(x, y, n):
    flat = x.flatten() * 1
    slope = grad(loss(flat.reshape(x.shape), y, n), flat)
    return grad(slope[0], flat)[0] + 2 * grad(slope[-1], flat)[-1]


def through_a_layer(x, y, n):
    return loss(x, y, n) * ((x.sum() * W[0]).tanh() @ W).sin().sum()


def with_gradient(compute):
    def function(x, y, n):
        x, y = x.detach(), y.detach()
        x.stop_gradient = y.stop_gradient = False
        value = compute(x, y, n)
        return [value, grad(value.sin().sum() + y.sum(), y)]

    return function


f = with_gradient(lambda x, y, n: {transformed})
reference = with_gradient(lambda x, y, n: {plain})
"""
TRANSFORMS = (
    (
        "jg.vmap(lambda x, n: loss(x, y, n))(*samples(x, n))",
        "jg.stack([loss(x, y, n) for x, n in zip(*samples(x, n))])",
    ),
    ("jvp(lambda x: loss(x, y, n), x, x.cos())[1]", "(grad(loss(x, y, n), x) * x.cos()).sum()"),
    ("grad(jg.recompute(loss, x, y, n), x)", "grad(loss(x, y, n), x)"),
    ("curvature(x, y, n)",) * 2,
    ("sum(loss(x * (1 - 0.3 * i), y, n) for i in range(n + 5))",) * 2,
    ("sum(through_a_layer(row, y, n) for row in samples(x, n)[0])",) * 2,
)


@st.composite
def transform_programs(draw):
    choose = Chooser(draw)
    transformed, plain = choose.one(*TRANSFORMS)
    base = draw(choose.one(tensor_programs, control_programs)().filter(_is_suitable))
    return Program(
        base.source + TEMPLATE.format(transformed=transformed, plain=plain), base.shapes, "float64", "none", False
    )


def _is_suitable(program):
    """A program that was made for gradients is short, and writes in place only where they allow it."""
    changes_state = "state.note(" in program.source or "state.calls +=" in program.source  # which `vmap` refuses
    return program.gradient != "none" and 0 not in program.shapes[0] and not changes_state
