"""Complex tensors as users meet them: promotion, training, control flow and files."""

import numpy as np
import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.static import InputSpec

Z = np.array([1 + 2j, -3 + 0.5j, 0.25 - 1j], "complex64")


def both_modes(test):
    modes = {"eager": lambda function: function, "compiled": lambda function: jg.to_static(function, full_graph=True)}
    return pytest.mark.parametrize("jit", modes.values(), ids=modes)(test)


def test_promotion():
    z, single, double, whole = jg.to_tensor(Z), jg.ones([3]), jg.ones([3], "float64"), jg.arange(3)
    narrow = [z * single, z * whole, z * 2.0, single * 1j, 1j - whole, jg.to_tensor([1, 2j]), z**0.5, 2j**single]
    wide = [z * double, z * double[0], double * 1j, z.astype("complex128")[0] * single, jg.full([1], 1j)]
    assert {x.dtype for x in narrow} == {jg.complex64} and {x.dtype for x in wide} == {jg.complex128}
    assert z.is_complex() and not z.is_floating_point() and complex(z[0]) == z[0].item() == 1 + 2j


@both_modes
def test_gradients_follow_paddle(jit):
    z, x = jg.to_tensor(Z, stop_gradient=False), jg.ones([3]).requires_grad_()
    jit(lambda z, x: z * z + x * 1j * z.detach())(z, x).backward()
    np.testing.assert_allclose(z.grad.numpy(), 2 * Z.conj())
    np.testing.assert_allclose(x.grad.numpy(), -Z.imag)


@both_modes
def test_the_slopes_of_abs_and_angle_at_zero_are_zero(jit):
    z = jg.zeros([2], "complex64").requires_grad_()
    jit(lambda z: z.abs() + z.angle() + z.norm())(z).backward()
    assert z.grad.tolist() == [0, 0]


@both_modes
@pytest.mark.parametrize(
    "misuse",
    [
        lambda z: z < z,
        lambda z: z // 2,
        lambda z: z.max(),
        lambda z: z.sort(),
        lambda z: nn.functional.relu(z),
        lambda z: jg.fft.rfft(z),
        lambda z: jg.autograd.jacobian(z * z, z),
        lambda z: jg.zeros([3]).__setitem__(..., z),
        lambda z: jg.zeros([3]).add_(z),
        lambda z: jg.full([3], 1j, "float32"),
    ],
)
def test_no_imaginary_part_is_dropped_silently(jit, misuse):
    with pytest.raises(TypeError, match="complex"):
        jit(lambda z: misuse(z))(jg.to_tensor(Z))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jg.fft.fft(x, 0), "must be positive"),
        (lambda x: jg.fft.irfft(x[:, :1]), "must be positive"),
        (lambda x: jg.fft.fft(x, norm="none"), "norm of fft"),
        (lambda x: jg.fft.fft(x, axis=2), "out of range"),
        (lambda x: jg.fft.fftn(x, axes=[0, -2]), "only once"),
        (lambda x: jg.fft.fftn(x, [2], [0, 1]), "one size for each"),
        (lambda x: jg.fft.fft2(x, axes=[0]), "two sizes and two axes"),
        (lambda x: jg.as_complex(x), "as_complex"),
        (lambda x: jg.linalg.lu_unpack(x, jg.to_tensor([1, 3])), "one of the 2 rows"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(jg.ones([2, 3]))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_branches_and_loops_carry_complex_values(dtype):
    def evolve(z, steps):
        history = []
        while z.abs().sum() < 40:
            z = z * (1.2 + 0.5j) if z.real().sum() > 0 else jg.fft.fft(z).tanh() + 2 * z
        for _ in range(steps):
            z = jg.fft.ifft(z.sqrt())
            history.append(z)
        return jg.stack(history), z, z

    def run(function, size):
        z = jg.to_tensor(Z[:size].astype(dtype), stop_gradient=False)
        outputs = function(z, jg.to_tensor(3))
        (slope,) = jg.grad(outputs[0].abs().sum(), z, create_graph=True)
        return [out.numpy() for out in (*outputs, slope, *jg.grad(slope.abs().sum(), z))]

    compiled = jg.to_static(evolve, [InputSpec([None], dtype), InputSpec([], "int64")], full_graph=True)
    for size in 3, 2:
        for got, wanted in zip(run(compiled, size), run(evolve, size), strict=True):
            np.testing.assert_allclose(got, wanted, 2e-3, 1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_arguments_and_constants_are_returned_as_they_are(dtype):
    z = jg.to_tensor(np.outer(Z, Z[:2] + 1).astype(dtype)).T

    def passed_on(z):
        return z.clone(), z.clone(), jg.full([2], 2j, dtype), jg.to_tensor(1j, dtype), z[:0]

    for got, wanted in zip(jg.to_static(passed_on, full_graph=True)(z), passed_on(z), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted.numpy(), strict=True)


class Filter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.gain = self.create_parameter([5], dtype="complex64")

    def forward(self, x):
        return jg.fft.irfft(jg.fft.rfft(x) * self.gain * (0.5 + 0.5j))


@both_modes
@pytest.mark.parametrize("name", ["SGD", "Momentum", "RMSProp", "Adam", "AdamW", "Adagrad", "Adamax", "Lamb"])
def test_a_complex_parameter_is_stepped_as_its_parts(jit, name):
    z, pairs = jg.to_tensor(Z, stop_gradient=False), jg.as_real(jg.to_tensor(Z)).requires_grad_()
    for parameter, read in (z, lambda z: z), (pairs, jg.as_complex):
        optimizer = getattr(jg.optimizer, name)(0.1, parameters=[parameter], grad_clip=nn.ClipGradByGlobalNorm(2.0))

        @jit
        def step(parameter=parameter, read=read, optimizer=optimizer):
            (read(parameter) ** 2 - 1j).abs().sum().backward()
            optimizer.step()
            optimizer.clear_grad()

        for _ in range(3):
            step()
            optimizer.set_state_dict(optimizer.state_dict())
    assert np.abs(z.numpy() - Z).min() > 1e-3
    np.testing.assert_allclose(jg.as_real(z).numpy(), pairs.numpy(), 1e-5)


def test_lbfgs_finds_a_complex_root():
    z = jg.to_tensor([1 + 1j], "complex128", stop_gradient=False)
    optimizer = jg.optimizer.LBFGS(parameters=[z], line_search_fn="strong_wolfe")

    def closure():
        optimizer.clear_grad()
        loss = (z * z + 4).abs().square().sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert z.item() == pytest.approx(2j, abs=1e-4)


@pytest.mark.parametrize("file", ["filter.pdparams", "filter.safetensors"])
def test_checkpoints(tmp_path, file):
    saved, loaded = Filter(), Filter()
    jg.save(saved.state_dict(), str(tmp_path / file))
    loaded.set_state_dict(jg.load(str(tmp_path / file)))
    assert saved.gain.imag().abs().min() > 0
    np.testing.assert_array_equal(loaded.gain.numpy(), saved.gain.numpy(), strict=True)
    assert loaded.to(dtype="float64").gain.dtype == jg.complex128


def test_saved_programs(tmp_path):
    layer, x = Filter(), jg.randn([3, 8])
    jg.jit.save(layer, str(tmp_path / "filter"), [InputSpec([None, 8])])
    np.testing.assert_allclose(jg.jit.load(str(tmp_path / "filter"))(x).numpy(), layer(x).numpy(), 1e-5, 1e-6)


def test_random_draws():
    jg.seed(0)
    normal, uniform = jg.randn([20000], "complex64"), jg.rand([20000], "complex128")
    assert float(normal.abs().square().mean()) == pytest.approx(1, abs=0.05)
    assert complex(uniform.mean()) == pytest.approx(0.5 + 0.5j, abs=0.02)


def test_complex_numbers_meet_numbers_that_only_the_run_knows():
    def turned(x, step):
        for index in range(x.shape[0]):
            x = x * (1 + 0.1j * index)
        return x * jg.exp(-1j * step * x) * (2j * np.pi / x.shape[0]) + float(x[0].real()) * 1j

    for spec in None, [InputSpec([None], "complex64")]:
        compiled = jg.to_static(turned, spec, full_graph=True)
        for size, step in (3, 0.1), (2, 0.2), (3, 0.3), (1, 0.4), (3, 0.5):
            z = jg.to_tensor(Z[:size])
            np.testing.assert_allclose(compiled(z, step).numpy(), turned(z, step).numpy(), 1e-5, strict=True)
