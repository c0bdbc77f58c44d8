"""Reads the printed form of a program. Nothing in the text is ever run as Python.

Indentation means nothing: a region ends at its `return`. Result types may be left out, and any word can name a size.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from jitgraph.ir import dims
from jitgraph.ir.builder import attach_outputs
from jitgraph.ir.graph import OPS, Location, Node, Region, Value
from jitgraph.ir.op import Op
from jitgraph.ir.ops.source import Constant
from jitgraph.ir.text.printer import ERRORS, literal_dtype
from jitgraph.ir.text.registry import construct, load_families
from jitgraph.ir.text.tokens import ParseError, Tokens
from jitgraph.ir.types import DTYPES, INEXACT, Array, DType, TensorType, real_dtype
from jitgraph.ir.verifier import VerifyError, verify

__all__ = ["ParseError", "parse"]

T = TypeVar("T")
_DTYPES = {dtype.name: dtype for dtype in DTYPES}
_NUMBERS: dict[str, float] = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}
_MAX_NESTING, _MAX_RANK = 64, 64


def parse(text: str, arrays: Sequence[Array] = ()) -> Region:
    """The verified program that `text` spells, in which `@i` stands for `arrays[i]`. Raises `ParseError`."""
    parser = _Parser(text, arrays)
    program = parser.program()
    try:
        verify(program)
    except VerifyError as error:
        line = parser.lines[error.node] if error.node else parser.tokens.tokens[0].line
        raise ParseError(line, error.problem) from None
    return program


class _Scope:
    """The region being read."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.nodes: list[Node] = []


class _Parser:
    def __init__(self, text: str, arrays: Sequence[Array]) -> None:
        load_families()
        self.tokens, self.arrays = Tokens(text), arrays
        self.symbols: dict[str, dims.SymDim] = {}
        self.lines: dict[Node, int] = {}
        self.depth = 0

    def program(self) -> Region:
        self.tokens.expect("program")
        program = self.region()
        self.tokens.take("end", "nothing after the program's `return`")
        return program

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > _MAX_NESTING:
            raise self.tokens.error(f"this is nested more than {_MAX_NESTING} deep")
        yield
        self.depth -= 1

    def listed(self, opening: str, read: Callable[[], T], closing: str) -> list[T]:
        self.tokens.expect(opening)
        items: list[T] = []
        with self.nested():
            while not self.tokens.accept(closing):
                if items and not self.tokens.accept(","):
                    raise self.tokens.expected(f"',' or {closing!r}")
                items.append(read())
        return items

    def separated(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.tokens.accept(","):
            items.append(read())
        return items

    def region(self) -> Region:
        tokens, scope = self.tokens, _Scope()

        def param() -> Value:
            name, type = self.declaration()
            if type is None:
                raise tokens.expected(f"':' and the type of {name}")
            value = Value(type)
            value.depth = self.depth
            return self.define(scope, name, value, tokens.peek().line)

        params = self.listed("(", param, ")")
        tokens.expect(":")
        tokens.end_line()
        with self.nested():
            while not tokens.accept("return"):
                self.statement(scope)
            results = [] if tokens.peek().kind == "newline" else self.separated(lambda: self.operand(scope))
            values = self.lift(scope, results, tokens.end_line())
        return Region(params, scope.nodes, values)

    def declaration(self) -> tuple[str, TensorType | None]:
        name = self.tokens.take("value", "a name such as %x")
        return name, self.type() if self.tokens.accept(":") else None

    def define(self, scope: _Scope, name: str, value: Value, line: int) -> Value:
        if scope.values.setdefault(name, value) is not value:
            raise ParseError(line, f"{name} is defined twice")
        value.name = None if name[1:].isdecimal() else name[1:]
        return value

    def statement(self, scope: _Scope) -> None:
        tokens, line = self.tokens, self.tokens.peek().line
        results = []
        if tokens.peek().kind == "value":
            results = self.separated(self.declaration)
            tokens.expect("=")
        name = tokens.take("word", "an op or `return`")
        if name not in OPS:
            raise ParseError(line, f"there is no op {name!r}")
        attributes: dict[str, Any] = {}
        arguments = self.listed(
            "(", lambda: self.field(attributes) if tokens.peek(1).text == "=" else self.operand(scope), ")"
        )
        frozen, location = tokens.accept("no_grad"), tokens.end_line()
        inputs = self.lift(scope, [item for item in arguments if item is not None], location)
        while tokens.at_header():
            label = tokens.take("word", "the name of a region")
            if label in attributes:
                raise tokens.error(f"{label} is given twice")
            attributes[label] = self.region()
        try:
            op = construct(OPS[name], attributes)
            inferred = op.result_types([value.type for value in inputs])
        except Exception as error:  # inference may fail in any way on operands that no tracer would give it
            raise ParseError(line, str(error) if str(error).startswith(name) else f"{name}: {error}") from None
        if len(results) != len(inferred):
            raise ParseError(line, f"{name} gives {len(inferred)} results, but {len(results)} are named")
        node = self.add(scope, op, inputs, [type or other for (_, type), other in zip(results, inferred)], location)
        node.frozen, self.lines[node] = frozen, line
        for (result, _), value in zip(results, node.outputs):
            self.define(scope, result, value, line)

    def add(
        self, scope: _Scope, op: Op, inputs: Sequence[Value], types: Sequence[TensorType], location: Location | None
    ) -> Node:
        node = Node(op, inputs)
        node.location = location
        attach_outputs(node, types, self.depth)
        scope.nodes.append(node)
        return node

    def operand(self, scope: _Scope) -> Value | Array | float:
        tokens = self.tokens
        if tokens.peek().kind == "value":
            if tokens.peek().text not in scope.values:
                raise tokens.error(f"{tokens.peek().text} is not defined earlier in this region")
            return scope.values[tokens.take("value", "")]
        if tokens.peek().text in _DTYPES:
            return self.array(TensorType(self.dtype(), ()), self.listed("(", self.number, ")"))
        return self.number("an operand")

    def lift(self, scope: _Scope, operands: Sequence[Value | Array | float], location: Location | None) -> list[Value]:
        """The operands as values, with a constant for each number."""
        neighbours = [item.dtype for item in operands if isinstance(item, Value)]
        values = []
        for item in operands:
            if isinstance(item, int | float):
                item = self.array(TensorType(literal_dtype(item, neighbours), ()), [item])
            if not isinstance(item, Value):
                item = self.add(scope, Constant(item), [], [TensorType(item.dtype, ())], location).outputs[0]
            values.append(item)
        return values

    def field(self, fields: dict[str, Any]) -> None:
        key = self.tokens.take("word", "the name of an attribute")
        if key in fields:
            raise self.tokens.error(f"{key} is given twice")
        self.tokens.expect("=")
        fields[key] = self.item()

    def item(self) -> Any:
        tokens = self.tokens
        kind, text, _ = tokens.peek()
        if kind == "object":
            raise tokens.error(f"{text} stands for a Python object, which text cannot hold")
        if kind == "string":
            try:
                return json.loads(tokens.take(kind, ""))
            except ValueError:
                raise tokens.error("this string has an invalid escape") from None
        if text == "[":
            return tuple(self.listed("[", self.item, "]"))
        if tokens.accept("none"):
            return None
        if tokens.accept("@"):
            index = self.integer()
            if index >= len(self.arrays):
                raise tokens.error(f"there is no array @{index}")
            return self.arrays[index]
        if text in _DTYPES:
            return self.typed_item()
        if text in ERRORS:
            return ERRORS[tokens.take(kind, "")]
        unsigned = tokens.peek(text == "-")
        is_number = unsigned.text in _NUMBERS or (unsigned.kind == "number" and not unsigned.text.isdecimal())
        return self.number() if is_number else self.size()

    def typed_item(self) -> DType | TensorType | Array:
        if self.tokens.peek(1).text != "[":
            return self.dtype()
        type = self.type()
        if self.tokens.peek().text != "{":
            return type
        if self.tokens.peek(1).text == "...":
            raise self.tokens.error("the elements of this array were left out when it was printed")
        return self.array(type, self.listed("{", self.number, "}"))

    def array(self, type: TensorType, numbers: Sequence[float]) -> Array:
        """A complex element is written as two numbers."""
        try:
            if type.dtype.kind not in INEXACT and any(isinstance(number, float) for number in numbers):
                raise ValueError
            with np.errstate(over="ignore"):
                elements = np.array(numbers, real_dtype(type.dtype)).view(type.dtype)
            return elements.reshape([int(str(size)) for size in type.shape])
        except (ValueError, OverflowError):
            raise self.tokens.error(f"these numbers do not make a {type}") from None

    def number(self, what: str = "a number") -> float:
        tokens = self.tokens
        negative = tokens.accept("-")
        if tokens.peek().text in _NUMBERS:
            number = _NUMBERS[tokens.take("word", "")]
        else:
            number = self.integer() if tokens.peek().text.isdecimal() else float(tokens.take("number", what))
        return -number if negative else number

    def integer(self) -> int:
        text = self.tokens.peek().text
        if not text.isdecimal() or len(text) > 20:
            raise self.tokens.expected("an integer of at most 64 bits")
        return int(self.tokens.take("number", "an integer"))

    def dtype(self) -> DType:
        if self.tokens.peek().text not in _DTYPES:
            raise self.tokens.expected("a dtype such as float32")
        return _DTYPES[self.tokens.take("word", "")]

    def type(self) -> TensorType:
        type = TensorType(self.dtype(), tuple(self.listed("[", self.size, "]")))
        if type.rank > _MAX_RANK or any(isinstance(size, int) and not 0 <= size < 2**63 for size in type.shape):
            raise self.tokens.error(f"{type} is not a tensor type")
        return type

    def size(self) -> dims.Dim:
        total: dims.Dim = 0
        sign = -1 if self.tokens.accept("-") else 1
        while sign:
            term = sign * self.factor()
            while self.tokens.accept("*"):
                term *= self.factor()
            total += term
            sign = 1 if self.tokens.accept("+") else -1 if self.tokens.accept("-") else 0
        return total

    def factor(self) -> dims.Dim:
        if self.tokens.peek().kind == "number":
            return self.integer()
        name = self.tokens.take("word", "a size")
        if self.tokens.peek().text != "(":
            return self.symbols.setdefault(name, dims.fresh())
        args = self.listed("(", self.size, ")")
        if name != "broadcast" and (name not in ("floordiv", "min", "max") or len(args) != 2):
            raise self.tokens.error(f"there is no function {name!r} of {len(args)} sizes")
        return dims.FUNCTIONS[name](*args)
