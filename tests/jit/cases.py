"""The vocabulary of the programs in programs/. Each is a function of `jit`, which compiles or does nothing."""

import numpy as np

import jitgraph as paddle


def case(fn=None, *, full_graph=True, refused=False, expect=None, rtol=1e-4, atol=1e-5):
    """Mark `fn(jit)`, which returns the values to compare with eager mode's, or with those of `expect`.

    full_graph  False where the program needs Python at run time.
    refused     True where full_graph=True must raise a CompileError instead.
    """

    def mark(run):
        run.options = {"full_graph": full_graph, "refused": refused, "expect": expect, "rtol": rtol, "atol": atol}
        return run

    return mark(fn) if fn else mark


def array(*shape, seed=0, low=-1.0, high=1.0, dtype="float32"):
    return np.random.RandomState(seed).uniform(low, high, shape).astype(dtype)


def tensor(data, grad=False, dtype=None):
    return paddle.to_tensor(data, dtype=dtype, stop_gradient=not grad)


def fixed(layer, seed=0):
    """Give `layer` the same weights every time."""
    for i, (_, p) in enumerate(sorted(layer.named_parameters(), key=lambda kv: kv[0])):
        p.set_value(array(*p.shape, seed=seed + i, low=-0.5, high=0.5, dtype=p.numpy().dtype))
    return layer


def probe(fn, *calls, params=()):
    """Each call's outputs, with the gradients of its float arrays and of `params` (None where there is none)."""
    results = []
    for call in calls:
        args = [tensor(a, grad=a.dtype.kind == "f") if isinstance(a, np.ndarray) else a for a in call]
        leaves = [a for a in args if isinstance(a, paddle.Tensor) and not a.stop_gradient] + list(params)
        out = fn(*args)
        live = [o for o in (out if isinstance(out, tuple) else [out]) if not o.stop_gradient]
        if live:
            sum((o * tensor(array(*o.shape, low=0.5, high=1.5, dtype=o.numpy().dtype))).sum() for o in live).backward()
        results.append([out, [None if t.grad is None else t.grad.numpy().copy() for t in leaves]])
        for p in params:
            p.clear_gradient(set_to_zero=False)
    return results
