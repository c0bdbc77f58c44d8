"""Programs on which the fuzzer once found a mismatch, made small."""

import pytest
from fuzz.differential import compare
from fuzz.programs import Program

FOUND = {
    "a value's extra axis is 1 only at run time": ("v = y * 2; v[2] = y[n:]; return [v]", (3, 1), False),
    "a dead reshape does not fit": ("v = x.reshape([-1, 2]); return [x * 2]", (4, 3), True),
    "a merged reshape does not fit": ("return [x.reshape([-1, 2]).reshape(x.shape) * 2]", (4, 3), True),
}


@pytest.mark.parametrize(("body", "shape", "free_first_axis"), FOUND.values(), ids=FOUND)
def test_engines_agree(body, shape, free_first_axis):
    assert (
        compare(Program(f"def f(x, y, n):\n    {body}\n", (shape, shape), "float64", "none", free_first_axis))
        == "agreed"
    )


def test_an_empty_window_of_one_element_is_not_written(monkeypatch):
    monkeypatch.setenv("JITGRAPH_GUARD", "1")
    source = "def f(x, y, n):\n    return [x.flip(0)[n:], y]\n"
    assert compare(Program(source, ((1,), (1,)), "float32", "inside", False)) == "agreed"


def test_a_gradient_is_added_to_a_window_of_at_most_one_element():
    source = "def f(x, y, n):\n    return [x[n, n:, 1:2].cos(), y]\n"
    assert compare(Program(source, ((3, 1, 4), (3, 1, 1)), "float64", "inside", True)) == "agreed"
