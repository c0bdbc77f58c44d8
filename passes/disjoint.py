"""Union-find, for the passes that group values, axes or nodes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class DisjointSets(Generic[T]):
    """Indexing gives the member that stands for an item's set."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def __getitem__(self, item: T) -> T:
        while (parent := self._parents.get(item, item)) != item:
            grandparent = self._parents[item] = self._parents.get(parent, parent)
            item = grandparent
        return item

    def join(self, items: Sequence[T]) -> None:
        for item in items[1:]:
            self._parents[self[item]] = self[items[0]]
