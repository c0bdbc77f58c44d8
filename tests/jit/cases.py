"""The vocabulary of the programs in programs/. Each is a function of `jit`, which compiles or does nothing."""

import numpy as np

import jitgraph as paddle


def case(fn=None, *, full_graph=True, may_refuse=False, expect=None, rtol=1e-4, atol=1e-5):
    """Mark `fn(jit)`, which returns the values to compare with eager mode's, or with those of `expect`.

    full_graph  False where the program needs Python at run time.
    may_refuse  True where full_graph=True may raise a CompileError instead.
    """

    def mark(run):
        run.options = {"full_graph": full_graph, "may_refuse": may_refuse, "expect": expect, "rtol": rtol, "atol": atol}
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
    """Each call's outputs, with the gradients of its float arrays and of `params` (zeros for None)."""
    results = []
    for call in calls:
        args = [tensor(a, grad=a.dtype.kind == "f") if isinstance(a, np.ndarray) else a for a in call]
        leaves = [a for a in args if isinstance(a, paddle.Tensor) and not a.stop_gradient] + list(params)
        out = fn(*args)
        live = [o for o in (out if isinstance(out, tuple) else [out]) if not o.stop_gradient]
        if live:
            sum((o * tensor(array(*o.shape, low=0.5, high=1.5, dtype=o.numpy().dtype))).sum() for o in live).backward()
        results.append([out, [np.zeros_like(t.numpy()) if t.grad is None else t.grad.numpy().copy() for t in leaves]])
        for p in params:
            p.clear_gradient()
    return results


def assert_same(got, want, rtol=1e-4, atol=1e-5, at="result"):
    """Equal in structure, dtype and shape, and close in value."""
    got, want = (x.numpy() if isinstance(x, paddle.Tensor) else x for x in (got, want))
    if isinstance(want, np.ndarray):
        assert isinstance(got, np.ndarray) and (got.dtype, got.shape) == (want.dtype, want.shape), at
        np.testing.assert_allclose(got, want, rtol, atol, err_msg=at)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()), rtol, atol, at)
    elif isinstance(want, list | tuple):
        assert isinstance(got, list | tuple) and len(got) == len(want), f"{at}: {got} is not {want}"
        for index, pair in enumerate(zip(got, want)):
            assert_same(*pair, rtol, atol, f"{at}[{index}]")
    else:
        assert type(got) is type(want), f"{at}: {got!r} is not {want!r}"
        assert np.isclose(got, want, rtol, atol) if isinstance(want, float) else got == want, f"{at}: {got} != {want}"
