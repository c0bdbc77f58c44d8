"""One LLVM module as text: functions, and kernels that run on one thread or several.

    e = Emitter(current_target())
    with e.function("double", [PTR, I64], exported=True) as (data, size):
        with e.kernel("double", tasks=2) as task:
            for i, mask in e.vectors(*task.share(size, 16), 16):
                e.store(e.load(F32.vector(16), data, i, mask) * 2.0, data, i, mask)

Only SROA and SimplifyCFG run on the result, so generators vectorise and hoist for themselves.

Large temporaries lie in the workspace, a block that `main` is given. It is used like a stack, with frames whose sizes
are known: a function passes what lies beyond its own part to the kernels that it runs, and tasks divide that up.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from jitgraph.codegen.llvm import partial
from jitgraph.codegen.llvm.control import ControlFlow
from jitgraph.codegen.llvm.registers import I64, PTR, Index, Operand, Reg, Scope, Type, ceil_div, is_static
from jitgraph.codegen.target import Target

# Tasks' parts of the workspace start at multiples of this, so a thread has the same memory in every kernel.
_WORKSPACE_SPACING = 512 << 10


class Partition(NamedTuple):
    """range(total) in nearly equal `pieces` that start at multiples of `unit`."""

    total: Index
    unit: int
    pieces: Index

    @classmethod
    def into(cls, e: Emitter, total: Index, unit: int, count: Index) -> Partition:
        """With fewer pieces, if some would be empty."""
        return cls(total, unit, e.maximum(1, e.minimum(count, ceil_div(total, unit))))

    @property
    def is_whole(self) -> bool:
        return is_static(self.pieces, 1)

    @property
    def longest(self) -> Index:
        return self.total if self.is_whole else ceil_div(ceil_div(self.total, self.unit), self.pieces) * self.unit

    def piece(self, e: Emitter, index: Index) -> tuple[Index, Index]:
        if self.is_whole:
            return 0, self.total
        units = ceil_div(self.total, self.unit)
        begin, end = (units * at // self.pieces * self.unit for at in (index, index + 1))
        return begin, end if self.unit == 1 else e.minimum(end, self.total)


@dataclass(frozen=True)
class Task:
    """Which of a kernel's `count` parts this is. Part i prefers thread i, so equal splits find their data in cache."""

    emitter: Emitter
    index: Index
    count: Index
    chunk_of: Task | None = None  # the task that claimed this one, if it is a chunk

    @property
    def runner(self) -> Task:
        """The task that runs this, of which there is one for each thread. Scratch memory belongs to that."""
        return self.chunk_of or self

    def share(self, size: Index, multiple: int = 1) -> tuple[Index, Index]:
        """This task's part of range(size), which may be empty. It starts at a multiple of `multiple`."""
        return Partition(size, multiple, self.count).piece(self.emitter, self.index)


class Emitter(ControlFlow):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._globals: dict[str, str] = {}
        self._declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}
        self._kernels: dict[str, str] = {}  # text to name
        self._reusable: dict[Hashable, tuple[str, list[int], int]] = {}
        self.last_kernel = ""  # the name of the kernel that was finished last

    def text(self) -> str:
        return self._module(self._definitions)

    def text_apart(self, name: str) -> tuple[str, str]:
        """Two modules to link together: one function, and all the others."""
        others = {key: text.replace("define internal", "define", 1) for key, text in self._definitions.items()}
        return self._module({name: others.pop(name)}), self._module(others)

    def line_count(self, name: str) -> int:
        return self._definitions[name].count("\n")

    def _module(self, definitions: dict[str, str]) -> str:
        declarations = [text for name, text in self._declarations.items() if name not in definitions]
        bits = 8 * self.target.vector_bytes
        attributes = f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" }}'
        return "\n".join([*self._globals.values(), *declarations, "", *definitions.values(), attributes, ""])

    # Masked memory, which takes branches on some CPUs

    def load(self, type: Type, pointer: Reg, index: Index = 0, mask: Reg | None = None, fill: Operand = 0) -> Reg:
        if mask is None or self.target.has_masked_moves:
            return super().load(type, pointer, index, mask, fill)
        return partial.load(self, self.offset(pointer, index, type), mask, self.coerce(fill, type))

    def store(self, value: Reg, pointer: Reg, index: Index = 0, mask: Reg | None = None) -> None:
        if mask is None or self.target.has_masked_moves:
            return super().store(value, pointer, index, mask)
        partial.store(self, value, self.offset(pointer, index, value.type), mask)

    def gather(self, element: Type, pointer: Reg, indices: Reg, mask: Reg | None = None, fill: Operand = 0) -> Reg:
        if self.target.has_masked_moves:
            return super().gather(element, pointer, indices, mask, fill)
        filled = self.coerce(fill, element.vector(indices.type.lanes))
        return partial.gather(self, pointer, self._lanes_of(indices), mask, filled)

    def scatter(self, value: Reg, pointer: Reg, indices: Reg, mask: Reg | None = None) -> None:
        if self.target.has_masked_moves:
            return super().scatter(value, pointer, indices, mask)
        partial.scatter(self, value, pointer, self._lanes_of(indices), mask)

    def _lanes_of(self, vector: Reg) -> list[Reg]:
        return [self.extract(vector, lane) for lane in range(vector.type.lanes)]

    # Functions and globals

    @contextmanager
    def _nested(self, has_workspace: bool = True) -> Iterator[Scope]:
        outer, self.scope = self.scope, Scope(has_workspace)
        try:
            yield (scope := self.scope)
            if scope.launch_bytes:
                scope.set_aside("%launch", scope.launch_bytes, 64)
            if scope.inner_bytes:
                scope.prologue.append(f"  %workspace.inner = getelementptr i8, ptr %workspace, i64 {scope.own_bytes}")
        finally:
            self.scope = outer

    @staticmethod
    def _body(scope: Scope, parameters: Sequence[str], ending: str = "ret void") -> str:
        lines = [f"({', '.join(parameters)}) #0 {{", *scope.prologue, *scope.lines, f"  {ending}", "}\n"]
        return "\n".join(lines)

    def _inner_workspace(self, size: int) -> list[Reg]:
        """The argument, if any, for a kernel that needs this much of the workspace."""
        assert self.scope.has_workspace or not size, "only `main` and kernels can run kernels with large temporaries"
        self.scope.inner_bytes = max(self.scope.inner_bytes, size)
        return [Reg(self, self.scope, PTR, "%workspace.inner")] if size else []

    def has_function(self, name: str) -> bool:
        return name in self._definitions

    @contextmanager
    def function(
        self,
        name: str,
        parameters: Sequence[Type],
        returns: Type | None = None,
        *,
        exported: bool = False,
        has_workspace: bool = False,
    ) -> Iterator[list[Reg]]:
        """Define a function, even while writing another. One that returns a value must end with `leave`.

        With `has_workspace` it takes one more argument, the address of its scope's `workspace_bytes`.
        """
        with self._nested(has_workspace) as scope:
            arguments = [Reg(self, scope, type, f"%a{index}") for index, type in enumerate(parameters)]
            yield arguments
        assert not scope.captures, f"{name} uses values of another function"
        declared = [*map(repr, arguments), *["ptr %workspace"] * has_workspace]
        body = self._body(scope, declared, "unreachable" if returns else "ret void")
        self._definitions[name] = f"define {'' if exported else 'internal '}{returns or 'void'} @{name}{body}"

    def define_late(self, name: str, number: int) -> None:
        """Define a function that code has already called for a number that was not yet known."""
        with self.function(name, [], I64):
            self.leave(self.constant(I64, min(number, 2**63 - 1)))

    def _call_text(self, returns: Type | None, callee: str | Reg, arguments: Sequence[Operand]) -> str:
        values = [self.coerce(argument) for argument in arguments]
        if isinstance(callee, str) and callee not in self._declarations:
            types = ", ".join(value.type.text for value in values)
            self._declarations[callee] = f"declare {returns or 'void'} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else self.use(callee)
        return f"call {returns or 'void'} {name}({', '.join(map(self.typed, values))})"

    def call(self, returns: Type, callee: str | Reg, *arguments: Operand) -> Reg:
        """Call a function of this module, the runtime or the process, or a pointer. Python ints pass as i64."""
        return self.define(returns, self._call_text(returns, callee, arguments))

    def call_void(self, callee: str | Reg, *arguments: Operand) -> None:
        self.scope.lines.append("  " + self._call_text(None, callee, arguments))

    def address_of(self, name: str) -> Reg:
        return Reg(self, None, PTR, f"@{name}")

    def table(self, element: Type, values: Sequence[Any]) -> Reg:
        """The address of a small read-only array."""
        items = ", ".join(f"{element.text} {element.literal(value)}" for value in values)
        content = f"[{len(values)} x {element.text}] [{items}]"
        line = self._globals.setdefault(content, f"@table{len(self._globals)} = private constant {content}, align 64")
        return Reg(self, None, PTR, line.partition(" ")[0])

    def state(self, name: str, size: int) -> Reg:
        """The address of `size` zeroed, writable bytes that last as long as the code."""
        self._globals[name] = f"@{name} = global [{size} x i8] zeroinitializer, align 128"
        return self.address_of(name)

    # Kernels

    def tasks_for(self, nanoseconds: Index) -> Index:
        """How many tasks to split this much single-threaded work into."""
        if self.target.threads == 1:
            return 1
        return self.maximum(1, self.minimum(self.target.threads, nanoseconds // self.machine.task_nanoseconds))

    def chunks_for(self, nanoseconds: Index, units: Index, tasks: Index) -> int:
        """Into how many chunks to cut each task's share of this much work, which comes in `units` pieces."""
        if not (isinstance(nanoseconds, int) and isinstance(units, int) and isinstance(tasks, int)) or tasks == 1:
            return 1
        return self.machine.chunks_per_task(nanoseconds // tasks, units // tasks)

    @contextmanager
    def kernel(self, name: str, tasks: Index = 1, chunks: int = 1) -> Iterator[Task]:
        """Move the body into a function of its own, and run it here once for each task, in parallel.

        Values from outside are passed in by themselves. Kernels with the same text are compiled once, so compute
        addresses before entering. Kernels may nest; inside a parallel one, tasks run one after another.

        With several `chunks` to a task, the body runs once for each chunk. A task claims its own in order, and then
        what is left of the others', so a slow core does not set the pace. No result may depend on who runs a chunk.
        """
        if chunks == 1:
            with self._kernel(name, tasks) as task:
                yield task
            return
        assert isinstance(tasks, int)
        spacing = 2 * self.machine.line_bytes
        counters = self.temporary(tasks * spacing)
        self.fill_bytes(counters, 0, tasks * spacing)
        with self._kernel(name, tasks) as task, self.loop(0, tasks) as distance, self.forever() as leave_if:
            owner = (task.index + distance) % tasks
            claimed = self.instruction(I64, "atomicrmw add {}, i64 1 monotonic", self.offset(counters, owner * spacing))
            leave_if(claimed >= chunks)
            yield Task(self, owner * chunks + claimed, tasks * chunks, task)

    @contextmanager
    def _kernel(self, name: str, tasks: Index) -> Iterator[Task]:
        serial = is_static(tasks, 1)
        with self._nested() as scope:
            count = tasks if isinstance(tasks, int) else Reg(self, scope, I64, "%tasks")
            yield Task(self, 0 if serial else Reg(self, scope, I64, "%task"), count)
        if serial:
            parameters = [f"{value.type.text} {local}" for value, local in scope.captures.items()]
            workspace = self._inner_workspace(scope.workspace_bytes)
            body = self._body(scope, parameters + ["ptr %workspace"] * len(workspace))
            self.call_void(self._deduplicate(name, body), *scope.captures, *workspace)
            return
        if scope.workspace_bytes:
            self._divide_workspace(scope, tasks if isinstance(tasks, int) else self.target.threads)
        block, size, loads = Reg(self, self.scope, PTR, "%launch"), 0, []
        for value, local in scope.captures.items():
            self.store(value, self.offset(block, size))
            loads.append(f"  {local}.at = getelementptr i8, ptr %captures, i64 {size}")
            loads.append(f"  {local} = load {value.type.text}, ptr {local}.at, align 8")
            size += -(-value.type.itemsize * value.type.lanes // 8) * 8
        scope.prologue[:0] = loads
        self.scope.launch_bytes = max(self.scope.launch_bytes, size, 8)
        function = self._deduplicate(name, self._body(scope, ["ptr %captures", "i64 %task", "i64 %tasks"]))
        self._declarations[function] = f"declare void @{function}(ptr, i64, i64)"
        self.call_void("jitgraph_parallel", self.address_of(function), block, size, tasks)

    def _divide_workspace(self, kernel: Scope, most_tasks: int) -> None:
        spacing = -(-kernel.workspace_bytes // _WORKSPACE_SPACING) * _WORKSPACE_SPACING
        (whole,) = self._inner_workspace((most_tasks - 1) * spacing + kernel.workspace_bytes)
        kernel.captures[whole] = "%workspace.all"
        kernel.prologue[:0] = [f"  %workspace = getelementptr [{spacing} x i8], ptr %workspace.all, i64 %task"]

    def reuse(self, name: str, key: Hashable, values: Sequence[Reg], emit: Callable[[], None]) -> None:
        """Run `emit` as a kernel, but generate it only once for each key. `values` are all the registers it uses."""
        key = name, key, tuple(values.index(value) if value.scope else repr(value) for value in values)
        if key in self._reusable:
            self.last_kernel, positions, size = self._reusable[key]
            self.call_void(self.last_kernel, *[values[index] for index in positions], *self._inner_workspace(size))
            return
        with self.kernel(name):
            emit()
            scope = self.scope
        positions = [values.index(value) for value in scope.captures]
        self._reusable[key] = self.last_kernel, positions, scope.workspace_bytes

    def rehearse(self, emit: Callable[[], object]) -> Scope:
        """What `emit` would write, and which outside registers it would use, without keeping any of it."""
        with self._nested() as scope:
            emit()
        return scope

    def _deduplicate(self, name: str, body: str) -> str:
        if body not in self._kernels:
            unique = f"{re.sub('[^A-Za-z0-9_]', '_', name)[:60]}.{len(self._kernels)}"
            self._kernels[body] = unique = unique if unique[0].isalpha() else "kernel" + unique
            self._definitions[unique] = f"define internal void @{unique}{body}"
        self.last_kernel = self._kernels[body]
        return self.last_kernel
