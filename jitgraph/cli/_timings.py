"""The times of one program, and its tables: by kernel, by layer, by source line and by callback."""

from __future__ import annotations

import collections
import itertools
import linecache
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jitgraph.ir.graph import Location
from jitgraph.ir.locations import printable, short_location

if TYPE_CHECKING:
    from jitgraph.codegen.profile import KernelProfile

_MOST_LINES_SHOWN, _SOURCE_WIDTH = 6, 70
_NO_LAYER = "(outside any layer)"


@dataclass
class KernelTimes:
    """Totals over every call."""

    kind: str
    shares: Mapping[Location, float]
    runs: int = 0
    seconds: float = 0.0
    flops: int = 0
    bytes: int = 0
    source: str = field(init=False)

    def __post_init__(self) -> None:
        main = max(self.shares, key=self.shares.__getitem__, default=None)
        self.source = _source_lines(self.shares) + (printable(main.part) if main else "")


@dataclass
class ProgramTimes:
    name: str
    calls: int = 0
    kernels: dict[object, KernelTimes] = field(default_factory=dict)

    def kernel(self, row: KernelProfile) -> KernelTimes:
        """Steps that run the same code for the same lines and layers count as one."""
        if (key := (row.name, row.kind, row.locations)) not in self.kernels:
            self.kernels[key] = KernelTimes(row.kind, dict(zip(row.locations, row.shares)))
        return self.kernels[key]

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels.values()) or 1e-9

    def report(self, top: int) -> Iterator[str]:
        """Each table has its `top` rows, or all with 0."""
        spent = f"{_duration(self.seconds)} in kernels, {_duration(self.seconds / self.calls)} a call"
        yield f"{self.name}: {self.calls:,} call{'s' * (self.calls != 1)}, {spent}"
        for table in (self._by_kernel(top), self._by_layer(top), self._by_line(top), self._callbacks()):
            if rows := list(table):
                yield from ("", *rows)

    def _slowest(self) -> list[KernelTimes]:
        return sorted(self.kernels.values(), key=lambda kernel: -kernel.seconds)

    def _times(self, kernel: KernelTimes) -> str:
        total, each = _duration(kernel.seconds), _duration(kernel.seconds / kernel.runs)
        return f"{kernel.seconds / self.seconds:7.1%} {total:>10} {kernel.runs:9,} {each:>10}"

    def _by_kernel(self, top: int) -> Iterator[str]:
        kernels = self._slowest()
        shown, rest = kernels[: top or None], kernels[top:] if top else []
        width = max([len("kernel"), *(len(kernel.kind) for kernel in shown)])
        yield f"  share      total      runs       each  GFLOP/s    GB/s  {'kernel':{width}}  source"
        for kernel in shown:
            seconds = kernel.seconds or 1e-9
            rates = f"{kernel.flops / seconds / 1e9:8.1f} {kernel.bytes / seconds / 1e9:7.1f}"
            yield f"{self._times(kernel)} {rates}  {kernel.kind:{width}}  {kernel.source}".rstrip()
        if rest:
            seconds = sum(kernel.seconds for kernel in rest)
            yield f"{seconds / self.seconds:7.1%} {_duration(seconds):>10}  in {len(rest)} more; --top 0 lists them"

    def _callbacks(self) -> Iterator[str]:
        calls = [kernel for kernel in self._slowest() if kernel.kind.startswith("callback ")]
        width = max((len(call.kind) for call in calls), default=0)
        if calls:
            yield "  share      total      runs       each  callback"
        for call in calls:
            yield f"{self._times(call)}  {call.kind:{width}}  {call.source}".replace("callback ", "", 1)

    def _sums(self, names_of: Callable[[Location], Iterable[str]]) -> dict[str, list[float]]:
        """The forward and the backward seconds under each name, slowest first."""
        sums: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0.0])
        for kernel in self.kernels.values():
            for location, share in kernel.shares.items():
                for name in names_of(location):
                    sums[name][location.is_backward] += share * kernel.seconds
        return dict(sorted(sums.items(), key=lambda pair: -sum(pair[1])))

    def _by_layer(self, top: int) -> Iterator[str]:
        """A layer includes its sublayers, which follow it."""
        sums = self._sums(lambda location: _enclosing(location.layer or _NO_LAYER))
        if sums.keys() - {_NO_LAYER}:
            ranks = {path: rank for rank, path in enumerate(sums)}
            shown = sorted(list(sums)[: top or None], key=lambda path: [ranks[outer] for outer in _enclosing(path)])
            yield from self._halves("layer", {"  " * path.count(".") + path: sums[path] for path in shown}, len(sums))

    def _by_line(self, top: int) -> Iterator[str]:
        if sums := self._sums(lambda location: [_with_text(location)]):
            yield from self._halves("line", dict(list(sums.items())[: top or None]), len(sums))

    def _halves(self, heading: str, rows: Mapping[str, list[float]], count: int) -> Iterator[str]:
        yield f"  share    forward   backward  {heading}"
        for name, halves in rows.items():
            forward, backward = (_duration(seconds) if seconds else "-" for seconds in halves)
            yield f"{sum(halves) / self.seconds:7.1%} {forward:>10} {backward:>10}  {printable(name)}"
        if count > len(rows):
            yield f"{'':31}and {count - len(rows)} more"


def _enclosing(path: str) -> Iterator[str]:
    return itertools.accumulate(path.split("."), "{}.{}".format)


def _with_text(location: Location) -> str:
    text = linecache.getline(location.file, location.line).strip()
    return f"{short_location(location)}  {text[:_SOURCE_WIDTH]}{'...' * (len(text) > _SOURCE_WIDTH)}".rstrip()


def _source_lines(locations: Iterable[Location]) -> str:
    """Such as "model.py:3,4,9 loss.py:20"."""
    files = collections.defaultdict(set)
    for location in locations:
        files[os.path.basename(location.file)].add(location.line)
    return " ".join(
        f"{file}:{','.join(map(str, sorted(lines)[:_MOST_LINES_SHOWN]))}{',...' * (len(lines) > _MOST_LINES_SHOWN)}"
        for file, lines in files.items()
    )


def _duration(seconds: float) -> str:
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "us")] if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:.1f} {unit}"
