"""The journal: every write of a trace, so that it can be undone, merged across branches, and replayed on each call."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any


class _Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNBOUND: Any = _Marker("unbound")
"""The content of a slot that holds nothing: an unassigned variable, or a missing key or attribute."""

NOTHING: Any = _Marker("nothing")
"""A value that no one will read, such as the result of a function that has not returned yet."""


class Slot:
    """A place that can be written: a variable, a key, an attribute, a list, or a field of a tensor."""

    def __init__(self, owner: Any, name: Any = None) -> None:
        self.owner, self.name = owner, name
        self.key: Hashable = (id(owner), name)

    def peek(self) -> Any:
        """The raw content, with no guard."""
        raise NotImplementedError

    def poke(self, value: Any) -> None:
        """Set the raw content, with no journal entry."""
        raise NotImplementedError

    def read(self) -> Any:
        """The content as the traced code sees it, guarded if it comes from outside."""
        raise NotImplementedError

    def write(self, value: Any) -> None:
        """Set the content on behalf of the traced code."""
        raise NotImplementedError

    def settle(self, value: Any) -> None:
        """Set the content to the merge of writes that were made in a region."""
        self.write(value)

    def describe(self) -> str:
        return f"`{self.name}`"


Frame = dict[Hashable, tuple[Slot, Any]]
"""The slots written since some point, each with its raw content at that point."""


class Journal:
    """A stack of frames: one for the trace, and one for each open region."""

    def __init__(self) -> None:
        self.frames: list[Frame] = [{}]
        self.clock = 0  # advances with each write and each new frame
        self._starts = [0]
        self._touched: dict[Hashable, int] = {}  # the clock at each slot's last write
        self._births: dict[int, tuple[object, int]] = {}

    @property
    def depth(self) -> int:
        return len(self.frames) - 1

    def note_birth(self, value: object) -> None:
        """Writes to an object made in a region are not effects of that region."""
        if self.depth:
            self._births[id(value)] = value, self._starts[-1]

    def is_new(self, value: object) -> bool:
        """Whether `value` was made since the innermost region was opened."""
        birth = self._births.get(id(value))
        return birth is not None and birth[1] >= self._starts[-1]

    def was_written(self, slot: Slot) -> bool:
        return any(slot.key in frame for frame in self.frames)

    def touch(self, slot: Slot) -> None:
        """Call this before `slot` changes."""
        self.clock += 1
        self._touched[slot.key] = self.clock
        if slot.key not in self.frames[-1] and not (self.depth and self.is_new(slot.owner)):
            self.frames[-1][slot.key] = slot, slot.peek()

    def write(self, slot: Slot, value: Any) -> None:
        self.touch(slot)
        slot.poke(value)

    def move_to_end(self, slot: Slot) -> None:
        if slot.key in self.frames[-1]:
            self.frames[-1][slot.key] = self.frames[-1].pop(slot.key)

    def all_written(self) -> Iterator[Slot]:
        """The slots whose writes are in force."""
        return (slot for frame in self.frames for slot, _ in frame.values())

    def written_since(self, clock: int) -> Iterator[Slot]:
        return (slot for slot in self.all_written() if self._touched.get(slot.key, 0) > clock)

    def written(self) -> list[Slot]:
        """The slots written in the innermost frame."""
        return [slot for slot, _ in self.frames[-1].values()]

    def begin(self, start: int | None = None) -> int:
        """Open a frame. Given the result of an earlier `begin`, what was made since then is new again."""
        self.clock += 1
        self.frames.append({})
        self._starts.append(start or self.clock)
        return self._starts[-1]

    def roll_back(self) -> None:
        """Undo the innermost frame and close it."""
        self._starts.pop()
        for slot, content in reversed(self.frames.pop().values()):
            slot.poke(content)
