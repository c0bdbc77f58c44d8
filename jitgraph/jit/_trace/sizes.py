"""The sizes of a trace's inputs: which are fixed, which are left open, and how the guards find the open ones."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection

from jitgraph.ir import dims
from jitgraph.ir.types import TensorType
from jitgraph.jit._trace.guards import Guards, Shaped
from jitgraph.jit._trace.sources import Known, Source, attribute_of, computed, fixed, item_of
from jitgraph.jit._trace.speculation import Speculation

_FUNCTIONS: dict[str, Callable[[int, int], object]] = {
    "add": operator.add,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "floordiv": dims.floordiv,
}


class Sizes:
    def __init__(self, guards: Guards, speculation: Speculation) -> None:
        self._guards, self._speculation = guards, speculation
        self._generalised: dict[int, dims.SymDim] = {}
        self.symbols: dict[dims.Symbol, Known | None] = {}  # those bound outside all regions; None if only by a run
        self.declared: set[dims.Symbol] = set()
        self.open_axes: dict[int, Collection[int]] = {}  # by tensor, from InputSpecs
        self.are_examples = False  # the program is for saving or showing, and will have no guards

    def input_type(self, type: TensorType, held: Source, open_axes: Collection[int] = ()) -> TensorType:
        """The type for an input like `held`, which has a dtype and a shape, and is guarded to have it."""
        shape: list[dims.Dim] = []
        expected: list[int | Source] = []
        for axis, size in enumerate(type.shape):
            assert isinstance(size, int)
            place = f"{held.label}.shape[{axis}]", type.rank
            if axis in open_axes:
                dim = dims.fresh()
                self.declared |= dims.symbols([dim])
            elif self._speculation.generalises(place, size, at=3):
                # Sizes that vary together are taken to be one size, which spares the program from broadcasting them.
                dim = self._generalised.setdefault(size, dims.fresh())
            else:
                shape.append(size)
                expected.append(size)
                continue
            (symbol,) = dims.symbols([dim])
            actual = Known(size, item_of(attribute_of(held, "shape"), axis))
            known = self.symbols.setdefault(symbol, None if self.are_examples else actual)
            shape.append(dim)
            expected.append(known.source if known else size)
        shown = f"{type.dtype.name}[{', '.join(str(size) if isinstance(size, int) else 'None' for size in shape)}]"
        self._guards.require(Shaped(held, shown, type.dtype, tuple(expected)))
        return type.with_shape(shape)

    def known(self, size: dims.Dim) -> Known:
        """A size whose symbols the guards can all find."""
        found = {symbol: known for symbol, known in self.symbols.items() if known}
        source: Source = dims.fold(
            size, fixed, lambda s: found[s].source, lambda f, a, b: computed(_FUNCTIONS[f], a, b)
        )
        return Known(dims.substitute(size, {symbol: known.example for symbol, known in found.items()}), source)
