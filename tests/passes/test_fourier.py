"""Compiled transforms against SciPy's, and the work that they leave out."""

import numpy as np
import pytest
import scipy.fft

import jitgraph as jg
from jitgraph._core.tensor import value_of, wrap
from jitgraph.codegen import compile_program
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.types import TensorType
from jitgraph.ir.verifier import verify
from jitgraph.passes.pipeline import optimize

RNG = np.random.default_rng(0)


def noise(shape, dtype):
    return (RNG.normal(size=shape) + (1j * RNG.normal(size=shape) if "complex" in dtype else 0)).astype(dtype)


def optimized(function, *arrays):
    def on_values(*values):
        for value in values:
            value.requires_grad = True
        return [value_of(out) for out in function(*map(wrap, values))]

    program = optimize(trace(on_values, [TensorType(x.dtype, x.shape) for x in arrays]))
    verify(program)
    return program


def op_names(program):
    return {node.op.name for node in program.walk()}


def assert_near(got, wanted, tolerance):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, 0, tolerance * np.abs(b).max(initial=0), strict=True)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 90, 97, 360, 1009, 4096])
@pytest.mark.parametrize(("dtype", "axis", "tolerance"), [("float32", 1, 2e-6), ("float64", 0, 4e-15)])
def test_every_kind_at_any_length(length, dtype, axis, tolerance):
    shape = (3, length) if axis else (length, 3)
    x, z = noise(shape, dtype), noise(shape, np.result_type(dtype, 1j).name)

    def transforms(library, x, z):
        given = {"fft": z, "ifft": x, "rfft": x, "ihfft": x, "irfft": z, "hfft": z}
        norms = ["backward", "ortho", "forward"] * 2
        return [getattr(library, name)(y, length, axis, norm) for (name, y), norm in zip(given.items(), norms)]

    program = optimized(lambda x, z: transforms(jg.fft, x, z), x, z)
    assert_near(compile_program(program)(x, z), transforms(scipy.fft, x, z), tolerance)
    assert ("fourier" in op_names(program)) == (length == 1009)


def spectral_layer(x, weight):
    spectrum, modes = jg.fft.rfft2(x), weight.shape[-1]
    mixed = jg.zeros_like(spectrum)
    mixed[..., :modes, :modes] = spectrum[..., :modes, :modes] * weight
    mixed[..., -modes:, :modes] = spectrum[..., -modes:, :modes] * weight.conj()
    return jg.fft.irfft2(mixed, x.shape[-2:])


def with_gradients(function):
    def call(*tensors):
        out = function(*tensors)
        return [out, *jg.grad((out.abs() ** 2).sum(), list(tensors))]

    return call


def check_against_eager(function, *arrays):
    program = optimized(with_gradients(function), *arrays)
    wanted = with_gradients(function)(*(jg.to_tensor(x, stop_gradient=False) for x in arrays))
    assert_near(interpret(program, *arrays), [out.numpy() for out in wanted], 1e-12)
    return program


def test_only_the_modes_that_are_kept_are_computed():
    program = check_against_eager(spectral_layer, noise((2, 211, 223), "float64"), noise((4, 4), "complex128"))
    products = [node for node in program.walk() if node.op.name == "matmul"]
    assert "fourier" not in op_names(program)
    assert sum(node.cost for node in products) <= 4 * 2 * (2 * 211 * 223 * 4 * 2 + 2 * 211 * 8 * 4 * 4)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: jg.fft.fftshift(jg.fft.fft2(z))[7:12, 15:19] * 2,
        lambda z: jg.fft.fft2(z)[::3, 2:5],
        lambda z: jg.fft.ifft(z, 100)[3:5],
        lambda z: jg.fft.irfft(z[:, :3] + 1, 31),
        lambda z: jg.fft.fft(z, axis=0).cumsum(0)[5:7, :2],
        lambda z: jg.concat([z, jg.fft.fft(z)])[19:22, :3],
        lambda z: jg.concat([z, jg.fft.fft(z)])[:3],
        lambda z: jg.fft.fft2(jg.concat([jg.zeros_like(z), z[:4], jg.zeros_like(z)])).T[2:4],
        lambda z: jg.fft.fft(jg.concat([jg.ones_like(z), z[:4]]), axis=0)[:2],
        lambda z: (spectrum := jg.fft.fft2(z))[:2, :2] + spectrum[-2:, -2:] + spectrum.mean(),
        lambda z: jg.linalg.inv(jg.fft.fft(z[:16].reshape([16, 6, 6]), axis=0))[:2],
    ],
)
def test_pruning_changes_no_result(function):
    check_against_eager(function, noise((20, 36), "complex128"))


@pytest.mark.parametrize("length", [1, 8, 360, 1009])
@pytest.mark.parametrize("special", [np.inf, np.nan, complex(0, -np.inf)])
def test_a_signal_that_is_not_finite_gives_nan_throughout_in_both_modes(length, special):
    def transforms(z):
        x = z.real() + z.imag()
        return jg.fft.fft(z), jg.fft.ifft(z)[:, :2], jg.fft.rfft(x), jg.fft.rfft(x)[:, :2], jg.fft.irfft(z, 2 * length)

    z = noise((2, length), "complex64")
    z[0, 0] = special
    for function in transforms, jg.to_static(transforms, full_graph=True):
        for result in function(jg.to_tensor(z)):
            parts = np.ascontiguousarray(result.numpy()).view("float32")
            assert np.isnan(parts[0]).all() and np.isfinite(parts[1]).all()
