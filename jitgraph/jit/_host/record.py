"""What the Python in one call has done, so that the call can start again and no effect happens twice.

A call that acts on the world is recorded, and the next run takes its result from the record. A change to a list, a
dict or an array is undone instead, since compiled and eager code both read those directly.
"""

from __future__ import annotations

import collections
import copy
import functools
import operator
import types
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitgraph._core.tensor import Tensor
from jitgraph.ir.types import CompileError
from jitgraph.jit._errors import BLOCK_SUFFIX, user_line
from jitgraph.jit._host import lent
from jitgraph.jit._host.reach import is_bound_writer, is_users
from jitgraph.jit._trace.effects import Effect, with_effect
from jitgraph.jit._trace.registry import ATOMS, MUTABLE_CONTAINERS, Kind, has_python_state, kind_of
from jitgraph.jit._warnings import collected_warnings

END = object()
"""What `next` gives for a spent iterator, in every run alike."""

Caller = tuple[str, str]
"""The file and the qualified name of a function that makes a call."""

_MAX_BYTES = 2**28  # of arrays that are kept for a second run
_MAX_COPIED_ITEMS = 64


def caller_of(code: types.CodeType) -> Caller:
    return code.co_filename, code.co_qualname.removesuffix(BLOCK_SUFFIX)


@with_effect(Effect.PURE)
def every_item(iterable: Iterable[object]) -> list[object]:
    """For a consumer that may want only some. It must not be given an iterator that others use."""
    return list(iterable)


class _Entry(NamedTuple):
    key: Hashable
    is_repeatable: bool
    result: object
    error: BaseException | None
    changed: list[tuple[int, object, object]]  # each container among its arguments: position, itself, how it was left
    tensors: list[Tensor]  # those in its arguments, which it may have kept
    sequences: list[tuple[int, Sequence[object]]]  # the lists and tuples among them, whose items it may hand back
    caller: Caller


class Record:
    def __init__(self) -> None:
        self.externals: dict[int, object] = {}  # foreign objects: whatever touches one is recorded
        self._entries: list[_Entry] = []
        self._undo: list[Callable[[], object]] = []
        self._pending: dict[Hashable, collections.deque[_Entry]] = {}
        self._successors: list[tuple[object, object, list[object]]] = []
        self._kept: dict[int, tuple[Tensor, Tensor]] = {}  # by id: a tensor, and what an earlier run gave for it
        self._arrays: list[tuple[Any, Any]] = []  # one that a foreign object holds, and its successor
        self._bytes = 0
        self.is_rehearsal = False

    @property
    def is_ahead(self) -> bool:
        """Whether an earlier run has got further than this one."""
        return any(self._pending.values())

    @property
    def callers(self) -> set[Caller]:
        """The functions whose calls this run has yet to come to."""
        return {entry.caller for queue in self._pending.values() for entry in queue}

    def awaits(self, name: str, *externals: object) -> bool:
        """Whether an earlier run has called a function of this name on these objects, and this run has not yet."""
        return bool(self._pending.get((name, tuple(map(id, externals)))))

    def add_externals(self, values: Iterable[object]) -> None:
        for value in values:
            if kind_of(type(value)) is Kind.FOREIGN or isinstance(value, types.ModuleType):
                self.externals[id(value)] = value

    def perform(
        self,
        function: Any,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        effect: Effect,
        run: Callable[..., Any],
        caller: Caller,
    ) -> Any:
        """`run(function, args, kwargs)`, or what that gave in an earlier run."""
        operands = (getattr(function, "__self__", function), *args, *kwargs.values())
        name = getattr(function, "__name__", "")
        if (function is copy.deepcopy or function is copy.copy) and args and id(args[0]) not in self.externals:
            effect = Effect.PURE  # a trace copies a container item by item, and eager code in one call
        if not effect.spares_arguments:
            self._prepare_undo(function, name, operands)
        externals = tuple([id(operand) for operand in operands if id(operand) in self.externals])
        if effect.is_repeatable and not externals and not any(map(is_code, operands[1:])):
            if not self.is_rehearsal:
                return run(function, args, kwargs)
            with collected_warnings():  # the real run makes this call again
                return run(function, args, kwargs)
        key, tensors = (name, externals), [] if effect.spares_arguments else _tensors_in(operands[1:], set())
        if earlier := self._pending.get(key):
            entry = earlier[0]
            if entry.caller != caller and not entry.is_repeatable:
                missed = f"`{name}` in {entry.caller[1]}, which had run"
                raise CompileError(f"this call had to start again, and did not come back to {missed}.\n  {user_line()}")
            self._kept.update((id(new), (new, old)) for new, old in zip(tensors, entry.tensors))
            result, error = self._replay(earlier.popleft(), operands), entry.error
        else:
            result = error = None
            sequences = [
                (at, tuple(x) if len(x) <= _MAX_COPIED_ITEMS else x)
                for at, x in enumerate(operands)
                if type(x) in (list, tuple)
            ]
            lent_to = {at: lent.content(x.__self__) for at, x in enumerate(operands) if is_bound_writer(x)}
            try:
                result = run(function, args, kwargs)
            except (Exception, SystemExit) as raised:
                error = raised
            written = [] if effect.spares_arguments else _containers(operands)
            written += [(at, x) for at, old in lent_to.items() if lent.differs(x := operands[at].__self__, old)]
            changed = [(at, x, copy.copy(x)) for at, x in written]
            sequences = sequences if changed or type(result) not in ATOMS else []
            entry = _Entry(key, effect.is_repeatable, result, error, changed, tensors, sequences, caller)
            self._keep(self._entries, entry, result)
            if result is not None:
                self.add_externals([result])
        if error is not None:
            raise error
        return result

    def _replay(self, entry: _Entry, operands: tuple[Any, ...]) -> object:
        """Leave the arguments as the earlier call did, and give its result, both with this run's items."""
        pairs = [
            pair
            for at, items in entry.sequences
            if at < len(operands) and type(operands[at]) in (list, tuple)
            for pair in zip(items, operands[at])
        ]
        successors = {id(old): new for old, new in pairs if old is not new and type(old) not in ATOMS}

        def renewed(value: Any) -> Any:
            if type(value) is list and id(value) not in successors and any(id(item) in successors for item in value):
                return [successors.get(id(item), item) for item in value]
            return successors.get(id(value), value)

        for position, first, content in entry.changed:
            overwrite(given := _owner(operands[position]), renewed(content))
            if given is not first:
                self._successors.append((first, given, lent.content(given)))
        if id(entry.result) in self.externals:
            held = [x for x in getattr(entry.result, "__dict__", {}).values() if type(x) is np.ndarray]
            arrays = (pair for pair in pairs if type(pair[0]) is np.ndarray)
            self._arrays += [pair for pair in arrays if any(np.may_share_memory(pair[0], x) for x in held)]
        return renewed(entry.result)

    def join_kept(self) -> None:
        """For an eager run: a tensor that a callee kept from an earlier run shares all with its successor."""
        while self._kept:
            new, old = self._kept.popitem()[1]
            if vars(old) is not vars(new):
                old.__dict__ = vars(new)
                weakref.finalize(old, id, new)  # the `Heir` of `new` would empty the fields when that dies

    @property
    def has_stale_array(self) -> bool:
        """Whether an array that a foreign object holds has come to differ from the one that this run gave for it."""
        return any(old.tobytes() != new.tobytes() for old, new in self._arrays)

    def as_kept(self, tensor: Tensor) -> Tensor:
        """The one that a callee holds for it."""
        return self._kept.get(id(tensor), (tensor, tensor))[1]

    def _keep(self, items: list[Any], item: object, data: object) -> None:
        if type(data) is np.ndarray:
            self._bytes += data.nbytes
        if self._bytes <= _MAX_BYTES:
            items.append(item)

    def _prepare_undo(self, function: object, name: str, operands: tuple[Any, ...]) -> None:
        """A history or a replay buffer is large, and changes in few places."""
        owner = operands[0]
        if function is operator.setitem and type(array := operands[1]) is np.ndarray:
            old = copy.copy(array[operands[2]])
            self._keep(self._undo, functools.partial(array.__setitem__, copy.deepcopy(operands[2]), old), old)
        elif (
            name == "append" and type(owner) in (list, collections.deque) and len(owner) != getattr(owner, "maxlen", -1)
        ):
            self._undo.append(owner.pop)
        else:
            bases = [item.base for item in operands if isinstance(item, np.flatiter | np.void)]
            for _, container in _containers((*operands, *bases)):
                self._keep(self._undo, functools.partial(overwrite, container, copy.copy(container)), container)

    def rewind(self) -> None:
        """Get ready for another run from the start."""
        if self._bytes > _MAX_BYTES:
            raise CompileError("this call must start again, but its calls to Python have made too much data to keep")
        self._successors, self._arrays = [], []
        while self._undo:
            self._undo.pop()()
        self._pending = collections.defaultdict(collections.deque)
        for entry in self._entries:
            self._pending[entry.key].append(entry)

    def update_kept(self) -> None:
        """A callee may have kept a container of an earlier run, whose successor this run has changed since."""
        for first, given, content in self._successors:
            if lent.differs(given, content):
                overwrite(first, given)

    def copy(self) -> Record:
        """Another that is ready for a run from the start, as this one must be."""
        twin = Record()
        twin.externals = dict(self.externals)
        twin._entries = [entry._replace(tensors=[]) for entry in self._entries]  # callees keep those of this one's runs
        twin.rewind()
        return twin

    def unmatched(self) -> list[str]:
        """The effects of an earlier run that the last one did not come to."""
        left = (entry for queue in self._pending.values() for entry in queue if not entry.is_repeatable)
        return [str(entry.key[0]) for entry in left if isinstance(entry.key, tuple)]


def is_code(operand: object) -> bool:
    """Whether a callee that is given `operand` may run the user's code, which may have effects of its own."""
    if not callable(operand):
        return False
    return (
        is_users(getattr(operand, "__func__", operand)) or has_python_state(type(operand)) or is_bound_writer(operand)
    )


def _owner(operand: Any) -> Any:
    return operand.__self__ if is_bound_writer(operand) else operand


def _containers(operands: Iterable[object]) -> list[tuple[int, Any]]:
    return [(position, item) for position, item in enumerate(operands) if isinstance(item, MUTABLE_CONTAINERS)]


def _tensors_in(items: Collection[object], seen: set[int]) -> list[Tensor]:
    found: list[Tensor] = []
    for item in () if ATOMS.issuperset(map(type, items)) else items:
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, tuple):
            found += _tensors_in(item, seen)
        elif isinstance(item, list | dict) and id(item) not in seen:
            seen.add(id(item))
            found += _tensors_in(lent.content(item), seen)
    return found


def overwrite(container: Any, content: Any) -> None:
    """Give a list, dict, set, deque or array the content of another."""
    if isinstance(container, np.ndarray):
        if container.shape != content.shape and container.size == content.size:
            container.shape = content.shape
        if container.flags.writeable and container.shape == content.shape:
            hard = container if isinstance(container, np.ma.MaskedArray) and container.hardmask else None
            if hard is not None:  # it would keep what is masked now
                hard.soften_mask()
            container[...] = content
            if hard is not None:
                hard.harden_mask()
        return
    kinds = (collections.OrderedDict, *MUTABLE_CONTAINERS)
    base: Any = next(kind for kind in kinds if isinstance(container, kind))
    if base is dict and all(map(operator.is_, content, container)):  # a module's globals are never empty
        for key in list(container)[len(content) :]:
            dict.__delitem__(container, key)
    else:
        base.clear(container)
    (base.update if isinstance(container, dict | set) else base.extend)(container, content)
