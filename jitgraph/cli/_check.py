"""Compare a function's compiled outputs and gradients with its eager ones.

The state that it leaves in parameters and buffers is compared too. On a mismatch the exit status is 1, and the first
op that differs is named. A difference that eager code also shows when its inputs are rounded differently is no
mismatch. Unless a `.npy` file gives them, floats are standard normal and integers are 0 or 1.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import functools
import random
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jitgraph._core.random import seed
from jitgraph.cli._errors import UsageError
from jitgraph.cli._inputs import Input, Spec, add_input_option, parse_input
from jitgraph.cli._targets import Target, load_target

if TYPE_CHECKING:
    from jitgraph.cli._verdicts import Row

EXAMPLES = """
jitgraph check model.py:Net --input 'float32[8,4]'
jitgraph check model.py:loss --input x.npy --input 'int64[8]' --tolerance 1e-3
"""
_DYNAMIC_SIZE = 5
_LONGEST_WHOLE_TABLE, _ROWS_A_VERDICT = 30, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="FILE:NAME", help="a function, a Layer, or a Layer class with no arguments")
    add_input_option(parser)
    about = "the error allowed, as a share of the largest value (default: 1e-4 in float32, or what rounding explains)"
    parser.add_argument("--tolerance", type=float, metavar="X", help=about)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for inputs, weights and dropout (default: 0)")
    parser.add_argument("--full", action="store_true", help="list every value, however many there are")


def run(args: argparse.Namespace) -> int:
    from jitgraph.cli._comparison import Comparison

    if args.seed < 0 or not (args.tolerance is None or args.tolerance >= 0):
        raise UsageError("--seed and --tolerance must be 0 or more")
    inputs, generator = list(map(parse_input, args.input)), np.random.default_rng(args.seed)
    load = functools.partial(_load, args.target, inputs, args.seed)
    with contextlib.redirect_stdout(sys.stderr):
        target = load()
        comparison = Comparison(load, target, [_drawn(given, generator) for given in target.inputs], args.tolerance)
    rows, counts = comparison.rows, collections.Counter(row.verdict for row in comparison.rows)
    print(*_table(rows, args.full or len(rows) <= _LONGEST_WHOLE_TABLE), sep="", end="")
    if comparison.note:
        print(comparison.note)
    if counts["MISMATCH"]:
        print(f"{target.name}: {counts['MISMATCH']} of {len(rows)} values differ.", flush=True)
    else:
        print(f"{target.name}: compiled and eager agree on {len(rows)} value{'s' * (len(rows) != 1)}.")
    if counts["rounding"]:
        print(
            f"In {counts['rounding']}, the function amplifies rounding: eager code moves as far when the last bits of "
            "its inputs change. In float64 the test is sharper."
        )
    with contextlib.redirect_stdout(sys.stderr):
        findings = [f"A NaN is in {counts['NaN']}. {comparison.first_nan()}"] if counts["NaN"] else []
        findings += [comparison.culprit()] if counts["MISMATCH"] else []
    for finding in findings:
        print(finding)
    return int(bool(counts["MISMATCH"]))


def _table(rows: Sequence[Row], is_whole: bool) -> Iterator[str]:
    """Unless it `is_whole`, only the first rows with each verdict."""
    counts, shown = collections.Counter[str](), []
    for row in rows:
        counts[row.verdict] += 1
        if is_whole or counts[row.verdict] <= _ROWS_A_VERDICT:
            shown.append(row)
    width, type_width = (max((len(row[column]) for row in shown), default=0) for column in (0, 1))
    yield from (f"{row.verdict:8}  {row.name:{width}}  {row.type:{type_width}}  {row.detail}\n" for row in shown)
    if len(shown) < len(rows):
        rest = (f"{count - _ROWS_A_VERDICT} {verdict}" for verdict, count in counts.items() if count > _ROWS_A_VERDICT)
        yield f"and {', '.join(rest)}; --full lists them\n"


def _load(text: str, inputs: list[Input], number: int) -> Target:
    seed(number)
    random.seed(number)
    np.random.seed(number % 2**32)
    return load_target(text, inputs)


def _drawn(given: Input, generator: np.random.Generator) -> Input:
    if not isinstance(given, Spec):
        return given
    shape = [_DYNAMIC_SIZE if size is None else size for size in given.shape]
    try:
        numbers = generator.standard_normal(shape) if given.dtype.kind in "fc" else generator.integers(0, 2, shape)
        if given.dtype.kind == "c":
            numbers = numbers + 1j * generator.standard_normal(shape)
    except MemoryError:
        raise UsageError(f"there is not enough memory for an input of the shape {shape}") from None
    return np.asarray(numbers, given.dtype)
