"""The one way in which tests compare two results."""

import numpy as np

from jitgraph import Tensor


def assert_same(got, want, rtol=1e-4, atol=1e-5, *, least_scale=None, at="result"):
    """Equal in structure, type, dtype, shape and `stop_gradient`, and close in value. An array may stand for a tensor.

    With `least_scale`, `atol` is a share of the largest finite magnitude in each array, or of that if it is larger.
    """

    def inside(a, b, step):
        assert_same(a, b, rtol, atol, least_scale=least_scale, at=at + step)

    if isinstance(want, Tensor):
        assert isinstance(got, Tensor) and got.stop_gradient == want.stop_gradient, f"{at}: {got} is not {want}"
        inside(got.numpy(), want.numpy(), "")
    elif isinstance(want, np.ndarray):
        got = got.numpy() if isinstance(got, Tensor) else got
        assert isinstance(got, np.ndarray) and (got.dtype, got.shape) == (want.dtype, want.shape), f"{at}: {got!r}"
        if want.dtype.kind not in "fc":
            return np.testing.assert_array_equal(got, want, at)
        scale = 1 if least_scale is None else float(np.abs(want[np.isfinite(want)]).max(initial=least_scale))
        np.testing.assert_allclose(got, want, rtol, atol * scale, err_msg=at)
    elif isinstance(want, dict):
        inside(list(got.items()), list(want.items()), "")
    elif isinstance(want, list | tuple):
        assert isinstance(got, list | tuple) and len(got) == len(want), f"{at}: {got} is not {want}"
        for index, (a, b) in enumerate(zip(got, want)):
            inside(a, b, f"[{index}]")
    else:
        assert type(got) is type(want), f"{at}: {got!r} is not {want!r}"
        is_inexact = isinstance(want, float | complex | np.inexact)
        assert np.isclose(got, want, rtol, atol, equal_nan=True) if is_inexact else got == want, (
            f"{at}: {got} != {want}"
        )
