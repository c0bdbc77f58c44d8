"""The `--input` parser."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitgraph.cli._errors import UsageError
from jitgraph.cli._inputs import Literal, Spec, parse_input
from jitgraph.ir.types import DTYPES

quick = settings(max_examples=300, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    "text",
    "float32[8,4]|f32[8, 4]|8x4|8 X 4|8×4|8,4|8 4|[8, 4]|(8, 4,)|fp32(8,4)|Float32 [8,4] |'float[8,4]'|"
    "paddle.float32[8,4]|float32:8x4|f32[8x4]|8x4xf32|[8,4]:float32|float32［8，4］".split("|"),
)
def test_ways_to_write_one_type(text):
    assert parse_input(text) == Spec(np.dtype("float32"), (8, 4))


@pytest.mark.parametrize(
    ("text", "dtype", "shape"),
    [
        ("float32[None,4]", "float32", (None, 4)),
        ("Nonex4", "float32", (None, 4)),
        ("4xNone", "float32", (4, None)),
        ("i64[-1, ?]", "int64", (None, None)),
        ("double[]", "float64", ()),
        ("bool", "bool", ()),
        ("u8[0]", "uint8", (0,)),
        ("8", "float32", (8,)),
    ],
)
def test_dtypes_and_sizes(text, dtype, shape):
    assert parse_input(text) == Spec(np.dtype(dtype), shape)


def test_python_values():
    assert [parse_input(text) for text in ("=3", "= -0.5", "='mean'", "=[1, None]")] == [
        Literal(value) for value in (3, -0.5, "mean", [1, None])
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected a type"),
        ("float32[8,4", "brackets"),
        ("float32[8,4]]", "brackets"),
        ("float33[8]", "'float33' is not a dtype"),
        ("float32[8,,4]", "'' is not a size"),
        ("float32[8,x]", "is not a size"),
        ("float32[8,n]", "'n' is not a size"),
        ("float32[-2]", "'-2' is not a size"),
        ("0.5", "'0.5' is not a size"),
        ("float32[99999999999,99999999999]", "that large"),
        ("=__import__('os')", "Python literal"),
        ("missing.npy", "cannot read"),
    ],
)
def test_mistakes_are_quoted_with_their_cause(text, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        parse_input(text)
    assert repr(text) in str(caught.value)


def test_npy_files(tmp_path):
    path = str(tmp_path / "my data.npy")
    np.save(path, np.arange(6, dtype=">f8").reshape(2, 3).T)
    np.testing.assert_array_equal(parse_input(path), np.arange(6.0).reshape(2, 3).T, strict=True)
    for content, cause in (np.array([{}]), "not a .npy file of numbers"), (np.array(["a"]), "cannot have its dtype"):
        np.save(path, content)
        with pytest.raises(UsageError, match=cause):
            parse_input(path)


@quick
@given(
    st.sampled_from(DTYPES), st.lists(st.none() | st.integers(0, 500), max_size=5), st.sampled_from([",", " , ", "x"])
)
def test_any_type_reads_back(dtype, shape, separator):
    assert parse_input(f"{dtype}[{separator.join(map(str, shape))}]") == Spec(dtype, tuple(shape))


@quick
@given(st.text() | st.lists(st.sampled_from([*"[](),x:=-?1 09'\n\0٣²", "None", "f32", "int", "[8,4]"])).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        parsed = parse_input(text)
    except UsageError as error:
        assert str(error).startswith("--input ")
    else:
        assert isinstance(parsed, Literal) or all(size is None or size >= 0 for size in parsed.shape)
