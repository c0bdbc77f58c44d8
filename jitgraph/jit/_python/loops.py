"""`for` and `while`: unrolled on Python values, staged on tensors, and rolled up again when they are long."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

from jitgraph.ir.builder import context
from jitgraph.ir.graph import Value, scalar
from jitgraph.ir.ops import check
from jitgraph.ir.types import BOOL
from jitgraph.jit._control.arm import Arm, Variables
from jitgraph.jit._control.branch import split
from jitgraph.jit._control.loop import StagedLoop, sketching
from jitgraph.jit._errors import Deopt, refuse, user_line
from jitgraph.jit._host.callbacks import call_back
from jitgraph.jit._host.record import END
from jitgraph.jit._python import functions, prelude, sequences
from jitgraph.jit._python.conditions import Truth, choose, folded, if_, negated, truth
from jitgraph.jit._python.dicts import view
from jitgraph.jit._python.items import set_item
from jitgraph.jit._python.iteration import forwards, indexed, iterate, require_unchanged, spend
from jitgraph.jit._python.runtime import callee
from jitgraph.jit._python.using import new, private
from jitgraph.jit._trace import objects
from jitgraph.jit._trace.slots import CellSlot, ListSlot
from jitgraph.jit._trace.speculation import Guess
from jitgraph.jit._trace.stand_ins import DynamicList, Either, Host, Indexed
from jitgraph.jit._trace.state import current

# A Python loop is rolled if it has this many trips, and unrolling it would add this many nodes.
_ROLL_TRIPS, _ROLL_NODES = 16, 1000
_ROLL_TRIPS_WITH_BREAK = 8
_MAX_GUARDED_TRIPS = 1024

Stopped = Callable[[], Any] | None


def _running(stopped: Stopped) -> Truth:
    return negated(folded(truth(stopped()))) if stopped else True


def _flag(test: Truth) -> Value:
    return scalar(test, BOOL) if isinstance(test, bool) else test.value


def _node_count() -> int:
    assert context.builder
    return len(context.builder.nodes)


def _peels(enters: Value) -> bool:
    """Whether to trace the first trip ahead of the loop. A call on which there is none then runs eagerly."""
    trace = current()
    if trace.sizes.are_examples or trace.speculation.assume(Guess.UNIFORM, user_line()):
        return False
    check(enters, Deopt, "")
    return True


def while_(
    test: Callable[[], Truth], body: Callable[[], None], stopped: Stopped, cells: Any, live: Sequence[str]
) -> None:
    trace, start, tried = current(), _node_count(), False

    def again() -> Truth:
        going: Truth = choose(_running(stopped), test, lambda: False)
        return going

    def step(_: Any) -> Value:
        body()
        return _flag(again())

    def stage(going: Truth) -> None:
        StagedLoop(step, Variables.of(cells, live), enter=_flag(going)).run()

    for trips in itertools.count():
        with trace.numbers.deferring():
            going = again()
        if not isinstance(going, bool):
            if trace.numbers.known(going) is None:
                if _peels(going.value):
                    body()
                    going = again()
                return stage(going)
            # The guards could settle this, but then each trip count would need a program of its own.
            if not tried and trace.attempt(functools.partial(stage, going)):
                return
            tried, going = True, bool(going)
        if not going:
            return
        if not tried and trips >= _ROLL_TRIPS and _node_count() - start >= _ROLL_NODES // 2:
            if trace.attempt(functools.partial(stage, True)):
                return
            tried = True
        body()
        trace.check_size()


class _For:
    def __init__(self, body: Callable[[Any], Any], stopped: Stopped, cells: Any, live: Sequence[str]) -> None:
        self.body, self.stopped, self.cells, self.live = body, stopped, cells, live

    def run(self, iterable: Any) -> None:
        if type(iterable) is Host:
            return self._hosted(iterable)
        if type(iterable) is itertools.count and not current().outside.source(iterable):
            return self._endless(iterable)
        if type(iterable) is types.GeneratorType and functions.push_items(iterable, self._take):
            return
        if sequences.is_dynamic(iterable) and not self.stopped:
            for item in (items := sequences.items_of(iterable)):
                self._counted(indexed([item])) if type(item) is DynamicList else self.body(item)
            require_unchanged(iterable, items)
        elif (sequence := forwards(iterable)) is not None:
            self._counted(sequence)
        else:
            self._unrolled(iterate(iterable))

    def _hosted(self, iterable: Host) -> None:
        """Each item is fetched by a callback, once the trip before has ended without leaving the loop."""
        iterator = call_back(iter, [iterable])

        def step(_: Any) -> Value:
            item = call_back(next, [iterator, END])
            more = call_back(operator.is_not, [item, END], gives=bool)
            if_(more, functools.partial(self.body, item), None, self.cells, self.live)
            return _flag(more) & _flag(_running(self.stopped))

        StagedLoop(step, self._variables(), enter=_flag(_running(self.stopped))).run()

    def _take(self, item: Any) -> Truth:
        """One trip, run by a generator whose own branches and loops must carry this loop's variables."""
        variables, journal = self._variables(), current().journal
        for slot in variables.slots if journal.depth else ():
            journal.touch(slot)
        self.body(item)
        variables.forget_dead()
        return negated(_running(self.stopped))

    def _counted(self, sequence: Indexed | None) -> None:
        assert sequence is not None
        trace, length = current(), sequence.length
        sequence.begin()
        if not isinstance(length, int):
            if trace.numbers.known(length) is None:
                if is_peeled := _peels(length.value > 0):
                    self.body(sequence.item(0))
                return self._staged(sequence, int(is_peeled))
            if trace.attempt(lambda: self._staged(sequence, 0)):
                return
            length = trace.numbers.concrete(length)
        first = 0
        if self._is_worth_rolling(sequence, length):
            # If a variable changes kind in the first trip, as from None to a tensor, that trip goes ahead of the loop.
            if trace.attempt(lambda: self._staged(sequence, 0, allow_choices=False)):
                return
            self.body(sequence.item(0))
            first = 1
            if _running(self.stopped) is False or trace.attempt(lambda: self._staged(sequence, 1)):
                return
        self._unrolled(map(sequence.item, range(first, length)), sequence, first)

    def _is_worth_rolling(self, sequence: Indexed, length: int) -> bool:
        if length < (_ROLL_TRIPS_WITH_BREAK if self.stopped else _ROLL_TRIPS):
            return False
        regions, line = current().regions, user_line()
        if not (regions.is_sketching and line in regions.worth_rolling):
            sketches = regions.sketches
            with sketching():
                regions.worth_rolling[line] = self._probe(sequence, length, lambda: regions.sketches > sketches)
        return regions.worth_rolling[line]

    def _probe(self, sequence: Indexed, length: int, holds_a_loop: Callable[[], bool]) -> bool:
        arms: list[Arm] = []

        def trip() -> Truth:
            self.body(sequence.item(0))
            return _running(self.stopped)

        if not current().attempt(lambda: arms.append(Arm(trip, self._variables())), probe=True) or arms[0].fails:
            return holds_a_loop() and length >= _ROLL_TRIPS  # the sketch may be to blame
        if holds_a_loop() and length >= _ROLL_TRIPS:
            return True
        nodes = len(arms[0].nodes())
        return not isinstance(arms[0].result, bool) or (length >= _ROLL_TRIPS and length * nodes >= _ROLL_NODES)

    def _variables(self) -> Variables:
        return Variables.of(self.cells, self.live)

    def _staged(self, sequence: Indexed, first: int, allow_choices: bool = True) -> None:
        count = sequences.as_index(sequence.length - first if first else sequence.length)

        def step(index: Any) -> Value | None:
            self.body(sequence.item(index + first if first else index))
            return (index.value + 1 < count) & _flag(_running(self.stopped)) if self.stopped else None

        if self.stopped:
            loop = StagedLoop(step, self._variables(), enter=(count > 0) & _flag(_running(self.stopped)))
        else:
            loop = StagedLoop(step, self._variables(), length=current().numbers.as_size(count))
        loop.run(allow_choices=allow_choices)

    def _endless(self, counter: Any) -> None:
        for item in iterate(counter):
            self.body(item)
            going = _running(self.stopped)
            if going is False:
                return
            if going is not True:
                return self._counting_on(counter, going)
            current().check_size()

    def _counting_on(self, counter: Any, going: Truth) -> None:
        trace, start = current(), next(counter)
        stride = trace.iterators.strides.get(counter, next(counter) - start)
        trace.iterators.spent.append(counter)
        count = CellSlot(types.CellType(start), "the count")
        trace.journal.note_birth(count.owner)

        def step(index: Any) -> Value:
            if type(start) is type(stride) is int:
                self.body(start + index * stride)
            else:  # repeated addition rounds otherwise than a product
                count.write(callee(operator.add)(item := count.read(), stride))
                self.body(item)
            return _flag(_running(self.stopped))

        StagedLoop(step, self._variables(), enter=_flag(going)).run()

    def _unrolled(self, items: Any, sequence: Indexed | None = None, done: int = 0) -> None:
        trace, guarded, overrun = current(), 0, list[object]()
        # A generator may be endless, and the next trace lets it run the loop itself.
        is_pushable = type(items) is types.GeneratorType and items in trace.iterators.generators
        is_pushable = is_pushable and trace.speculation.assume(Guess.PLAIN_GENERATOR, user_line())
        limit = _ROLL_TRIPS if is_pushable else _MAX_GUARDED_TRIPS
        while (going := _running(self.stopped)) is not False:
            if going is not True and sequence is not None and not guarded:
                is_long = sequence.length - done >= _ROLL_TRIPS_WITH_BREAK
                if is_long and trace.attempt(functools.partial(self._staged, sequence, done)):
                    return
            clock, written = trace.journal.clock, trace.tensors.watch()
            item = next(items, END)
            if going is not True and not all(map(trace.tensors.is_own, written())):
                refuse("a loop that a tensor condition may leave takes items that write to a tensor", "Change a copy")
            overrun += [] if going is True else written()
            if item is END:
                break
            done += 1
            if going is True:
                self.body(item)
            else:
                guarded += 1
                if (sequence is None and clock != trace.journal.clock) or guarded > limit:
                    refuse(
                        f"a loop that a tensor condition may leave takes over {limit} items from Python, "
                        "or items that have side effects",
                        "Loop over a range or a tensor",
                    )
                spend(items)
                if_(going, functools.partial(self.body, item), None, self.cells, self.live)
            trace.check_size()
        # They hold the writes for trips that may not run, so no one may read them.
        trace.aliases.note_write(self, overrun)


def for_(
    iterable: Any, body: Callable[[Any], Any], stopped: Stopped = None, cells: Any = None, live: Sequence[str] = ()
) -> None:
    if type(iterable) is dict and type(keys := view(iterable, "keys")) is Either:
        iterable = keys
    if type(iterable) is Either:
        split(iterable, _For(body, stopped, cells, live).run, Variables.of(cells, live))
    else:
        _For(body, stopped, cells, live).run(iterable)


def collect(fill: Callable[[Callable[[Any], None]], None]) -> Any:
    """The list of a comprehension, whose loops `fill` runs."""
    result: list[Any] = objects.born([])
    slot = ListSlot(result)
    fill(lambda item: slot.extend([item]))
    return private(result)


def generate(run: Callable[[], None]) -> None:
    """The loops of a generator expression, which would turn a StopIteration into a RuntimeError."""
    try:
        run()
    except StopIteration:
        refuse("a StopIteration is raised in a generator expression")


def collect_set(fill: Callable[[Callable[[Any], None]], None]) -> Any:
    return private(callee(set)(collect(fill)))


def collect_dict(fill: Callable[[Callable[[Any, Any], None]], None]) -> Any:
    result = new({})
    fill(functools.partial(set_item, result))
    return result


def add_up(function: Any, fill: Callable[[Callable[[Any], None]], None], *start: Any) -> Any:
    """`sum` of a generator expression, unless the name stands for another `function`."""
    if function is not sum or any(isinstance(x, str | bytes) for x in start):
        return callee(function)(collect(fill), *start)
    running = CellSlot(types.CellType((*(start or [0]), 0.0)), "the sum")
    current().journal.note_birth(running.owner)
    fill(lambda item: running.write(callee(prelude.add_to_sum)(*running.read(), item)))
    return callee(prelude.end_sum)(*running.read())
