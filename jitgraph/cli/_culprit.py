"""Finds the first op at which two ways of running a program part."""

from __future__ import annotations

import collections
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

from jitgraph._core.tensor import Tensor, value_of
from jitgraph.cli._verdicts import agree
from jitgraph.codegen import compile_program
from jitgraph.codegen.target import current_target
from jitgraph.ir.builder import eagerly
from jitgraph.ir.graph import Node, Region, Value
from jitgraph.ir.replay import Replay, interpret, trace
from jitgraph.ir.text.printer import Printer, origin
from jitgraph.ir.types import INT64, Array, TensorType
from jitgraph.jit._dispatch.inspect import TracedProgram
from jitgraph.passes.pipeline import optimize

_MOST_VALUES_A_NAME = 64


def describe(program: Region, node: Node) -> str:
    """The op as `dump` prints it, and its line of source."""
    statement = next((line.text for line in Printer(program, elide=True).lines if line.node is node), node.op.name)
    text = f"the first op that differs is `{node.op.name}`:\n  {' '.join(statement.split())}"
    if node.location and node.location.file:
        text += f"\n  {origin(node.location)}:  {linecache.getline(*node.location[:2]).strip()}".rstrip(": ")
    return text


class Runs:
    """Runs a traced program, or one made from it, again and again. Its callbacks give what they gave first."""

    def __init__(self, traced: TracedProgram, tolerance: float | None) -> None:
        self._record, self._tolerance = traced.record, tolerance
        self._has_handles = any(item.kind == "log" for item in traced.inputs)

    def agree(self, reference: Array, array: Array) -> bool:
        may_be_handle = self._has_handles and array.dtype == INT64 and not array.ndim  # each run has its own
        return may_be_handle or agree(reference, array, self._tolerance)

    def interpreted(self, program: Region, arrays: Sequence[Array]) -> Sequence[Array]:
        self._record.rewind()
        return interpret(program, *arrays)

    def native(self, program: Region, arrays: Sequence[Array]) -> Sequence[Array]:
        self._record.rewind()
        return compile_program(optimize(program, machine=current_target().machine))(*arrays)

    def native_against_numpy(self, program: Region, arrays: Sequence[Array]) -> str | None:
        """Describes the first op whose native result is not NumPy's, if any result of the program is not."""
        triples = zip(program.results, self.interpreted(program, arrays), self.native(program, arrays))
        if not (wrong := [value for value, wanted, got in triples if not self.agree(wanted, got)]):
            return None
        # Asking for every value changes what is fused and simplified, which may hide the difference.
        return self._first_native(program, arrays) or next((describe(program, x.node) for x in wrong if x.node), None)

    def _first_native(self, program: Region, arrays: Sequence[Array]) -> str | None:
        watched, first_args = _watching_everything(program), _FirstArguments()
        got = self.native(watched, arrays)
        self._record.rewind()
        with eagerly():
            wanted = first_args.run(watched, [Value(array) for array in arrays])
        for value, reference, array in zip(watched.results, wanted, got):
            if value.node and not self.agree(reference.array, array):
                for region in value.node.op.regions:
                    if (inner := first_args.arrays.get(region)) is not None:
                        if found := self._first_native(_specialised(region, inner, first_args.sizes_of[region]), inner):
                            return found
                return describe(program, value.node)
        return None

    def traced_against_eager(
        self, program: Region, arrays: Sequence[Array], variables: Mapping[str, Sequence[Array]]
    ) -> str | None:
        """Describes the first op that gives a variable a value which it never had when the function ran eagerly."""
        watched = _watching_everything(program)
        for value, array in zip(watched.results, self.interpreted(watched, arrays)):
            seen = variables.get(value.name or "", ())
            if value.node and 0 < len(seen) < _MOST_VALUES_A_NAME and not any(self.agree(x, array) for x in seen):
                return describe(program, value.node)
        return None


def _watching_everything(program: Region) -> Region:
    return Region(program.params, program.nodes, [value for node in program.nodes for value in node.outputs])


def _specialised(region: Region, arrays: Sequence[Array], outer: Replay) -> Region:
    """A branch or body as a program of its own, with the sizes of one run."""
    return trace(lambda *args: outer.run(region, args), [TensorType(array.dtype, array.shape) for array in arrays])


class _FirstArguments(Replay):
    """Notes the arguments of each region's first run, and the sizes that were known then."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[Region, list[Array]] = {}
        self.sizes_of: dict[Region, Replay] = {}

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        if region not in self.arrays:
            self.arrays[region], self.sizes_of[region] = [value.array for value in args], Replay()
            self.sizes_of[region].sizes = dict(self.sizes)
        return super().run(region, args)


@contextmanager
def watching_variables(files: set[str]) -> Iterator[Mapping[str, Sequence[Array]]]:
    """Collects, by name, the tensors that local variables hold in the code of `files`."""
    variables: dict[str, list[Array]] = collections.defaultdict(list)

    def watch(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_filename not in files:
            return None
        for name, item in frame.f_locals.items():
            if isinstance(item, Tensor) and len(variables[name]) < _MOST_VALUES_A_NAME:
                array = value_of(item).array
                if not any(array is other for other in variables[name]):
                    variables[name].append(array)
        return watch

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        yield variables
    finally:
        sys.settrace(before)
