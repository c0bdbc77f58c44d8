"""Each row on complex operands: it is refused, or it passes the checks of a real row in twice as many operands."""

import dataclasses

import numpy as np
import pytest
from op_table import ROWS
from op_table.batches import Batch, batches
from op_table.differences import check_forward_mode, check_reverse_mode
from op_table.fourier import parts
from op_table.rows import FLOAT_DOMAINS, SIZES, SPECIALS, flatten
from op_table.running import assert_close, shared_symbols

import jitgraph as jg


def on_pairs(row):
    """The row with an imaginary part for each float operand, after the others, and with complex results split."""
    floats = [index for index, (_, domain) in enumerate(row.words) if domain in FLOAT_DOMAINS]

    def joined(function, make):
        def call(*given):
            operands = list(given[: len(row.words)])
            for index, imaginary in zip(floats, given[len(operands) :]):
                operands[index] = make(operands[index], imaginary * 0.25)
            results = [out if isinstance(out, jg.Tensor) else np.asarray(out) for out in flatten(function(*operands))]
            return [parts(out) if "complex" in str(out.dtype) else out for out in results]

        return call

    return dataclasses.replace(
        row,
        call=joined(row.call, jg.complex),
        reference=joined(row.reference, lambda re, im: np.asarray(re + 1j * im)),
        operands=" ".join([row.operands, *(row.words[index][0] or "_" for index in floats)]),
        orders=min(row.orders, 2),
        tolerance=row.tolerance * 4,
    )


def is_accepted(row):
    try:
        row.eager(row.arrays())
    except TypeError as error:
        assert "complex" in str(error), f"{row}: {error}"
        return False
    return True


CANDIDATES = [on_pairs(row) for row in ROWS if "f" in row.kinds and any(d in FLOAT_DOMAINS for _, d in row.words)]
# These rows take only a shape or a dtype from their operands.
CANDIDATES = [row for row in CANDIDATES if row.name.split()[0] not in ("ones", "eye", "arange", "linspace", "logspace")]
REQUIRED = """abs add angle as_real cast cholesky concat conj cos cumprod cumsum det divide eig eigh einsum equal exp
fft.fft fft.irfftn gather imag inverse ir.loop log lu matmul mean multiply norm pow prod qr real scatter sign slogdet
solve sqrt sum svd tanh where [] []=""".split()


@pytest.mark.filterwarnings("ignore:Casting complex:numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("rows", batches(CANDIDATES))
def test_values_derivatives_and_native_code(rows):
    accepted = list(filter(is_accepted, rows))
    for row in accepted:
        arrays = row.arrays()
        assert_close(row, row.eager(arrays), row.expected(arrays), same_dtypes=False)
        if row.orders:
            check_reverse_mode(row)
            check_forward_mode(row)
    batch = Batch(accepted, "float64", orders=1)
    batch.check(batch.calls(SIZES))


def test_what_must_take_complex_numbers():
    names = {row.name.split()[0] for row in CANDIDATES if row.name.split()[0] in REQUIRED and is_accepted(row)}
    assert sorted(names) == sorted(REQUIRED)


def test_complex64_at_dynamic_sizes():
    rows = {row.name.split()[0]: row for row in CANDIDATES if row.name.split()[0] in REQUIRED and is_accepted(row)}
    batch = Batch(list(rows.values()), "float32", shapes=shared_symbols())
    for sizes in {"n": 17, "m": 5, "k": 3}, {"n": 0, "m": 4, "k": 2}:
        batch.check(batch.calls(sizes))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("function", [jg.multiply, jg.divide, jg.equal, jg.exp, jg.abs, jg.angle, jg.sqrt, jg.isinf])
def test_infinities_zeros_and_extremes(function, dtype):
    limits = np.finfo(dtype)
    reals = [*SPECIALS, limits.max**0.75, limits.tiny**0.75, np.log(limits.max) + 0.2]
    numbers = np.array([complex(re, im) for re in reals for im in reals], dtype)
    operands = [numbers[:, None], numbers][: 2 if function in (jg.multiply, jg.divide, jg.equal) else 1]
    tensors = [jg.to_tensor(x) for x in operands]
    got, wanted = (f(*tensors).numpy() for f in (jg.to_static(lambda *xs: function(*xs), full_graph=True), function))
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    for part in np.real, np.imag:
        np.testing.assert_array_equal(np.isnan(part(got)), np.isnan(part(wanted)))
    np.testing.assert_allclose(got[finite], wanted[finite], 8 * limits.eps, limits.tiny)


@pytest.mark.parametrize("terms", [1, 5])
def test_a_matrix_product_that_is_not_finite_is_nan_in_both_modes(terms):
    def products(a, b):
        return a @ b, a @ b.real().astype("complex64")

    a, b = np.full((2, terms), 1 + 2j, "complex64"), np.full((terms, 3), 3 - 1j, "complex64")
    a[0, 0] = complex(np.inf, 1)
    for function in products, jg.to_static(products, full_graph=True):
        for result in function(jg.to_tensor(a), jg.to_tensor(b)):
            parts = result.numpy().view("float32")
            assert np.isnan(parts[0]).all() and np.isfinite(parts[1]).all()
