"""Apply a region's ops again: on concrete values that interprets it, on symbolic ones it inlines it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jitgraph.ir import dims
from jitgraph.ir.builder import Builder, Rewrite, apart, context, eagerly, grad_mode
from jitgraph.ir.graph import Location, Node, Region, Value
from jitgraph.ir.types import Array, TensorType


class Replay:
    """Passes subclass this and override `visit`; nested regions are replayed by the same object."""

    reruns = False  # whether the region has already run on the same operands

    def __init__(self) -> None:
        self.sizes: dict[dims.Symbol, dims.Dim] = {}

    def size(self, dim: dims.Dim) -> dims.Dim:
        return dims.substitute(dim, self.sizes)

    def visit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        return node.op.replay(inputs, self)

    def hooks_of(self, value: Value) -> tuple[Callable[[Value], Value], ...]:
        """The hooks for the copy of `value`."""
        return value.grad_info.hooks

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        outer = self.sizes, context.grad_enabled, context.location, context.is_rerun
        self.sizes = dict(self.sizes)
        values: dict[Value, Value] = {}
        try:
            self.bind(values, region.params, args)
            for node in region.nodes:
                context.grad_enabled, context.location = outer[1] and not node.frozen, node.location or outer[2]
                context.is_rerun = outer[3] or self.reruns or node.is_rerun
                outputs = self.visit(node, [values[value] for value in node.inputs])
                self.bind(values, node.outputs, outputs)
        except Exception as error:
            note_location(error, context.location)
            raise
        finally:
            self.sizes, context.grad_enabled, context.location, context.is_rerun = outer
        return [values[value] for value in region.results]

    def bind(self, values: dict[Value, Value], olds: Sequence[Value], news: Sequence[Value]) -> None:
        """Note in `values` that `news` stand for `olds`, and learn the sizes that they bind."""
        for old, new in zip(olds, news, strict=True):
            values[old] = new
            if old.name and new.name is None and new.data is None:
                new.name = old.name
            if old.grad_info.hooks and new.requires_grad:
                new.hooks += self.hooks_of(old)
            for declared, actual in zip(old.shape, self.shape_of(old, new)):
                if not isinstance(declared, int) and (symbol := dims.as_symbol(declared)) is not None:
                    self.sizes.setdefault(symbol, actual)

    def shape_of(self, old: Value, new: Value) -> dims.Shape:
        """The sizes that `new` gives to those of `old`."""
        return new.shape

    def rebuild(self, program: Region, rewrite: Rewrite | None = None) -> Region:
        """A new program with the same parameters."""
        with apart(), Builder(rewrite) as builder:
            params = [builder.param(param.type, param.name) for param in program.params]
            return builder.close(self.run(program, params))


def note_location(error: BaseException, location: Location | None) -> None:
    """Name the user's line on an error raised far from it, once."""
    texts = [text for text in (*error.args, *getattr(error, "__notes__", ())) if isinstance(text, str)]
    if location and location.file and not any(text.startswith("  at ") or f"\n  {location}" in text for text in texts):
        error.add_note(f"  at {location}{location.part}")


def replay(region: Region, args: Sequence[Value]) -> list[Value]:
    return Replay().run(region, args)


def interpret(program: Region, *arrays: Array) -> list[Array]:
    """Run `program` with NumPy."""
    with eagerly():
        return [value.array for value in replay(program, [Value(array) for array in arrays])]


def trace(function: Callable[..., Sequence[Value]], types: Sequence[TensorType]) -> Region:
    """The program that `function` applies to values of `types`."""
    with eagerly(), grad_mode(True), Builder() as builder:
        return builder.close(function(*[builder.param(type) for type in types]))
