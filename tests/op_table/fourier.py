"""Rows for Fourier transforms, and for the functions that make complex tensors and take them apart."""

import numpy as np
import scipy.fft

import jitgraph as jg
from op_table.rows import row


def parts(result):
    """The checks of real rows compare real results."""
    return [result.real, result.imag] if isinstance(result, np.ndarray) else [result.real(), result.imag()]


def transform(name, operands, **options):
    def call(x):
        return parts(getattr(jg.fft, name)(x, **options))

    def reference(x):
        return parts(getattr(scipy.fft, name)(x, **options))

    row(f"fft.{name} {options}", call, reference, operands, orders=2)


for kind in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    transform(kind, "n6")
    transform(kind, "mn", n=5, axis=0, norm="ortho")
    transform(f"{kind}2", "nm4", norm="forward")
    transform(f"{kind}n", "mnk", s=(3, 4), axes=(2, 0))

row("complex", lambda x, y: parts(jg.complex(x, y) ** 2), lambda x, y: parts(np.asarray((x + 1j * y) ** 2)), "nm m")
row("polar", lambda r, a: parts(jg.polar(r, a)), lambda r, a: parts(r * np.exp(1j * a)), "nm m")
row("as_complex", lambda x: jg.as_complex(x).abs(), lambda x: np.hypot(x[..., 0], x[..., 1]), "nm2")
row("as_real", lambda x: jg.as_real(x * (1 + 2j)), lambda x: np.stack(parts(x * (1 + 2j)), -1), "nm")
for name, reference in {
    "real": np.real,
    "imag": np.imag,
    "conj": np.conj,
    "angle": np.angle,
    "isreal": np.isreal,
}.items():
    row(name, getattr(jg, name), reference, "nm", any_rank=True)
