"""Fold sums of products, and the elementwise work that follows a product, into the product itself."""

from __future__ import annotations

from collections.abc import Callable

from jitgraph.codegen.schedule.alignment import translator
from jitgraph.codegen.schedule.buffers import Buffer, Factor, Origin
from jitgraph.codegen.schedule.dataflow import Access, Epilogue, Step, View
from jitgraph.codegen.schedule.expr import Apply, Expr, Literal, Load, Store
from jitgraph.codegen.schedule.steps import Kernel, LibraryStep, Product
from jitgraph.ir import ops
from jitgraph.ir.op import Op
from jitgraph.ir.ops.conv import Conv, ConvTranspose

# Library ops whose lowerings apply `LibraryCall.epilogue`.
WITH_EPILOGUE: tuple[type[Op], ...] = (Conv, ConvTranspose)

_MAX_TERMS = 16  # each product of a sum has a loop of its own
_MAX_EXTRAS = 6
_MAX_STATEMENTS = 32

Source = tuple[Step, Access]  # a product that only one kernel reads, and how it does


def add_products(steps: list[Step], results: list[View]) -> list[Step]:
    """`a @ b + c @ d` becomes one product. Runs before kernels are fused."""
    return _absorb(steps, results, _join)


def attach_epilogues(steps: list[Step], results: list[View]) -> list[Step]:
    """A fused kernel with one output runs inside the product that it reads."""
    return _absorb(steps, results, _finish)


def _absorb(steps: list[Step], results: list[View], fold: Callable[[Kernel, list[Source]], list[Step]]) -> list[Step]:
    """`fold` returns the steps that it used up, the first of which now does the kernel's work in the kernel's place."""
    readers: dict[Buffer, set[Step | None]] = {view.buffer: {None} for view in results}
    for step in steps:
        for read in step.reads:
            readers.setdefault(read.buffer, set()).add(step)
    kept: dict[Step, None] = {}
    for step in steps:
        if isinstance(step, Kernel) and not step.alone and len(step.writes) == 1:
            reads = [read for read in step.reads if len(read.writers) == 1 and len(readers[read.buffer]) == 1]
            sources = [(read.writers[0].step, read) for read in reads if _is_open(read.writers[0].step)]
            if sources and (used := fold(step, sources)):
                for other in (*used, step):
                    kept.pop(other, None)
                    used[0].after.update(other.after)
                used[0].absorbed += [node for other in (*used[1:], step) for node in other.nodes]
                for statement in step.statements:
                    statement.step = used[0]
                step = used[0]
        kept[step] = None
    return list(kept)


def _is_open(step: Step) -> bool:
    takes_one = isinstance(step, Product) or (isinstance(step, LibraryStep) and isinstance(step.node.op, WITH_EPILOGUE))
    return takes_one and step.epilogue is None


def _seen_from(kernel: Kernel, source: Source) -> Callable[[Access], View | None] | None:
    """Turns the kernel's accesses into views shaped like the product, if it reads each element of that once."""
    (out,), read = source[0].outputs, source[1]
    loops = [factor for axis in out.axes for factor in axis]
    translate = translator((kernel.sizes, read.strides), (tuple(f.size for f in loops), tuple(f.stride for f in loops)))
    if translate is None or read.offset != out.offset or not out.is_strided:
        return None

    def as_view(access: Access) -> View | None:
        if (strides := translate(access.strides)) is None:
            return None
        rest = iter(strides)
        axes = tuple(tuple(Factor(factor.size, next(rest)) for factor in axis) for axis in out.axes)
        return View(access.buffer, access.offset, axes, access.writers)

    return as_view


def _suits(step: Step, target: View) -> bool:
    if target.buffer.dtype != step.outputs[0].buffer.dtype:
        return False
    return target.is_dense if isinstance(step, LibraryStep) else not any(target.axes[-2:]) or 1 in target.strides[-2:]


def _join(kernel: Kernel, sources: list[Source]) -> list[Step]:
    if kernel.statements[0].op is not ops.add or len(sources) != 2:
        return []
    (first, _), (second, _) = sources
    if first is second or not (isinstance(first, Product) and isinstance(second, Product)):
        return []
    if first.outputs[0].shape != second.outputs[0].shape or len(first.inputs) + len(second.inputs) > 2 * _MAX_TERMS:
        return []
    targets = [as_view and as_view(kernel.writes[0]) for as_view in (_seen_from(kernel, source) for source in sources)]
    if not targets[0] or targets[0] != targets[1] or not _suits(first, targets[0]):
        return []
    first.inputs += second.inputs
    first.outputs = [targets[0]]
    return [first, second]


def _finish(kernel: Kernel, sources: list[Source]) -> list[Step]:
    if len(kernel.statements) > _MAX_STATEMENTS or kernel.row:
        return []
    if any(statement.is_reduction or statement.reads[0].is_irregular for statement in kernel.statements):
        return []
    for source in reversed(sources):
        as_view = _seen_from(kernel, source)
        target = as_view and as_view(kernel.writes[0])
        if as_view and target and _suits(source[0], target) and (epilogue := _epilogue(kernel, source[0], as_view)):
            source[0].epilogue, source[0].outputs = epilogue, [target]
            return [source[0]]
    return []


def _epilogue(kernel: Kernel, step: Step, as_view: Callable[[Access], View | None]) -> Epilogue | None:
    (out,) = step.outputs
    extras: dict[View, int] = {}
    terms: list[Expr] = []
    computed: dict[object, int] = {}

    def operand(read: Access) -> int | None:
        if not kernel.is_outside(read):
            return computed[read.writers[0]]
        buffer, view = read.buffer, as_view(read)
        if buffer.literal is not None:
            terms.append(Literal(buffer.dtype, buffer.literal))
        elif view is None or buffer.origin is Origin.INDEX or buffer.dtype != out.buffer.dtype:
            return None
        elif view.is_at(out):
            terms.append(Load(buffer.dtype, pointer=0))
        elif buffer is out.buffer or not _is_cheap_extra(step, view):
            return None
        else:
            terms.append(Load(buffer.dtype, pointer=extras.setdefault(view, 1 + len(extras))))
        return len(terms) - 1

    for statement in kernel.statements:
        operands = [index for read in statement.reads if (index := operand(read)) is not None]
        if len(operands) < len(statement.reads) or len(extras) > _MAX_EXTRAS:
            return None
        if statement.op is not None:
            terms.append(Apply(statement.write.buffer.dtype, statement.op, operands=tuple(operands)))
        computed[statement] = operands[0] if statement.op is None else len(terms) - 1
    store = Store(out.buffer.dtype, operands=(computed[kernel.statements[-1]],))
    return Epilogue(tuple(extras), (*terms, store))


def _is_cheap_extra(step: Step, view: View) -> bool:
    """Whether it can be loaded a vector at a time wherever the product can be stored so."""
    if isinstance(step, LibraryStep):
        return view.is_dense or all(stride == 0 for axis, stride in enumerate(view.strides) if axis != 1)
    pairs = zip(step.outputs[0].strides[-2:], view.strides[-2:])
    return all(stride in (0, 1) for own, stride in pairs if own == 1)
