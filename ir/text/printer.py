"""The IR as text, which `parser.parse` reads back.

program(%x: float32[n0, 4]):
  %h: float32[n0, 4] = tanh(%x)   # model.py:12
  %0: float32[n0, 4] = mul(%h, 0.5)
  return %0
"""

from __future__ import annotations

import builtins
import dataclasses
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.graph import Location, Node, Region, Value
from jitgraph.ir.locations import printable as printable
from jitgraph.ir.locations import short_location as short_location
from jitgraph.ir.op import Op
from jitgraph.ir.ops.loop import Loop
from jitgraph.ir.ops.source import Constant
from jitgraph.ir.types import BOOL, FLOAT32, INT64, Array, CompileError, DType, ShapeError, TensorType

# The errors that a program can name. Any other is written as its nearest base among these.
ERRORS: dict[str, type[Exception]] = {
    item.__name__: item
    for item in (*vars(builtins).values(), ShapeError, CompileError, np.linalg.LinAlgError)
    if isinstance(item, type) and issubclass(item, Exception)
}
_WIDTH, _COMMENT_COLUMN, _SMALL_ARRAY = 100, 72, 8


class Line(NamedTuple):
    """One statement. `text` is indented, and a long one holds line breaks."""

    text: str
    node: Node | None = None

    def located(self) -> str:
        """The text with its source line and layer as a comment."""
        where = origin(self.node.location) if self.node else ""
        padding = " " * (_COMMENT_COLUMN - len(self.text.rpartition("\n")[2]))
        return f"{self.text}{padding}  # {where}" if where else self.text


def origin(location: Location | None) -> str:
    """Such as "model.py:12 in encoder.0, backward"."""
    return (short_location(location) + printable(location.part)).lstrip(", ") if location else ""


def literal_dtype(number: float, neighbours: Iterable[DType]) -> DType:
    """The dtype of a number written bare among operands of the dtypes `neighbours`."""
    if isinstance(number, float):
        return next((dtype for dtype in neighbours if dtype.kind == "f"), FLOAT32)
    return BOOL if isinstance(number, bool) else INT64


def is_literal(value: Value) -> bool:
    """Whether `value` is a scalar constant, which is written where it is used."""
    return value.node is not None and isinstance(value.node.op, Constant) and not value.shape


class Printer:
    """Lays out a program as `lines`, and remembers the `names` that it gave to values.

    Large arrays are written in full, or as `{...}` with `elide`, or appended to `arrays` and written as `@index`.
    """

    def __init__(self, program: Region, *, elide: bool = False, arrays: list[Array] | None = None) -> None:
        self.lines: list[Line] = []
        self.names: dict[Value, str] = {}
        self.bounds: dict[Region, tuple[Line, Line]] = {}  # each region's header and `return`
        self._elide, self._arrays = elide, arrays
        self._symbols: dict[dims.Symbol, dims.Dim] = {}
        self._numbers = itertools.count()
        self._region("program", program, 0)

    def text(self, locations: bool = False) -> str:
        return "".join(f"{line.located() if locations else line.text}\n" for line in self.lines)

    def type(self, type: TensorType) -> str:
        return f"{type.dtype.name}[{', '.join(map(self.size, type.shape))}]"

    def size(self, size: dims.Dim) -> str:
        for symbol in dims.in_order(dims.symbols([size]) - self._symbols.keys()):
            self._symbols[symbol] = dims.of(dims.Symbol(len(self._symbols)))
        return str(dims.substitute(size, self._symbols))

    def operands(self, values: Sequence[Value]) -> list[str]:
        neighbours = [value.dtype for value in values if not is_literal(value)]
        return [self._operand(value, neighbours) for value in values]

    def attributes(self, op: Op) -> dict[str, str]:
        """The text of each attribute that is neither a region nor at its default."""
        defaults = {key: field.default for key, field in getattr(op, "__dataclass_fields__", {}).items()}
        return {
            key: self._item(item)
            for key, item in op.attributes.items()
            if not isinstance(item, Region)
            and not (type(item) is type(default := defaults.get(key, dataclasses.MISSING)) and item == default)
        }

    def _region(self, label: str, region: Region, depth: int, captures: Sequence[Value] = ()) -> None:
        """The last parameters stand for the outer values `captures`, whose names they take if they have none."""
        outer = {param: self.names.get(value, "")[1:] for param, value in zip(region.params[::-1], captures[::-1])}
        taken: dict[str, int] = {}  # regions are closed, so each has names of its own
        params = [self._define(param, taken, outer.get(param, "")) for param in region.params]
        self._add(depth, _listed(f"{label}(", params, "):"))
        header = self.lines[-1]
        used = {*region.results, *(value for node in region.nodes for value in node.inputs)}
        for node in region.nodes:
            if node.outputs and is_literal(node.outputs[0]) and node.outputs[0] in used:
                continue
            results = [self._define(value, taken) for value in node.outputs]
            attributes = [f"{key}={text}" for key, text in self.attributes(node.op).items()]
            call = _listed(f"{node.op.name}(", [*self.operands(node.inputs), *attributes], ")")
            if results:
                call[:1] = _listed("", results, f" = {call[0]}")
            call[-1] += " no_grad" * node.frozen
            self._add(depth + 1, call, node)
            for key, item in node.op.attributes.items():
                if isinstance(item, Region):
                    captured = node.op.split(node.inputs)[2] if isinstance(node.op, Loop) else node.inputs
                    self._region(key, item, depth + 2, captured)
        self._add(depth + 1, _listed("return ", self.operands(region.results), ""))
        self.bounds[region] = header, self.lines[-1]

    def _add(self, depth: int, pieces: Sequence[str], node: Node | None = None) -> None:
        rows = ["  " * depth + pieces[0]]
        for piece in pieces[1:]:
            if len(rows[-1]) + len(piece) < _WIDTH:
                rows[-1] += f" {piece}"
            else:
                rows.append("  " * (depth + 3) + piece)
        self.lines.append(Line("\n".join(rows).rstrip(), node))

    def _define(self, value: Value, taken: dict[str, int], inherited: str = "") -> str:
        name = stem = re.sub(r"[^\w.]+", "_", value.name or "").strip(".")
        if not name or name.isdecimal():
            name = stem = inherited or str(next(self._numbers))
        while name in taken:
            taken[stem] += 1
            name = f"{stem}.{taken[stem]}"
        taken[name] = 0
        self.names[value] = f"%{name}"
        return f"%{name}: {self.type(value.type)}"

    def _operand(self, value: Value, neighbours: Sequence[DType]) -> str:
        if not is_literal(value):
            return self.names.get(value, "%<undefined>")
        assert value.node is not None
        number = value.node.op.evaluate()[()]
        bare = value.dtype.kind != "c" and literal_dtype(number.item(), neighbours) == value.dtype
        return _number(number) if bare else f"{value.dtype.name}({_number(number)})"

    def _item(self, item: Any) -> str:
        if item is None or isinstance(item, bool | int | float | np.generic) and not isinstance(item, str):
            return _number(item.item() if isinstance(item, np.generic) else item)
        if isinstance(item, str):
            return json.dumps(item, ensure_ascii=not item.isprintable())
        if isinstance(item, dims.SymDim):
            return self.size(item)
        if isinstance(item, TensorType):
            return self.type(item)
        if isinstance(item, np.dtype):
            return item.name
        if isinstance(item, np.ndarray):
            return self._array(item)
        if isinstance(item, type) and issubclass(item, Exception):
            return next(base.__name__ for base in item.__mro__ if ERRORS.get(base.__name__) is base)
        if isinstance(item, tuple | list):
            return f"[{', '.join(map(self._item, item))}]"
        name = re.sub(r"[^\w.]+", "", getattr(item, "__qualname__", type(item).__qualname__))
        return f"<{name}>"  # a Python object, which no text can stand for

    def _array(self, array: Array) -> str:
        type = TensorType(array.dtype, array.shape)
        if array.size > _SMALL_ARRAY and self._arrays is not None:
            self._arrays.append(array)
            return f"@{len(self._arrays) - 1}"
        if array.size > _SMALL_ARRAY and self._elide:
            return f"{type}{{...}}"
        return f"{type}{{{', '.join(map(_number, array.flat))}}}"


def _number(number: object) -> str:
    if isinstance(number, np.complexfloating):
        return f"{_number(number.real)}, {_number(number.imag)}"
    return str(number).lower()  # NumPy gives the shortest digits that read back as the same float


def _listed(opening: str, items: Sequence[str], closing: str) -> list[str]:
    """A comma-separated list, in the pieces between which a line may break."""
    pieces = [f"{item}," for item in items[:-1]] + [f"{items[-1] if items else ''}{closing}"]
    return [opening + pieces[0], *pieces[1:]]


def to_text(program: Region, *, locations: bool = False, elide: bool = False) -> str:
    """`program` as text, with each op's `file:line` if `locations`, and without large constants if `elide`."""
    return Printer(program, elide=elide).text(locations)
