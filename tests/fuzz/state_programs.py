"""Random Python over outside state, with aliases, exceptions, callbacks, and changes between calls."""

from fuzz.programs import Chooser, Program
from hypothesis import strategies as st

PRELUDE = """\
import collections, contextlib, io, random
import numpy as np

class Base:
    gain = 0.5

    @property
    def doubled(self):
        return self.gain * 2

class Holder(Base):
    def __init__(self, start):
        self.count, self.rate, self.flag = start, 0.25, False
        self.items, self.table = [0.5, 1.5], {"a": 1.0, "b": 2.0}
        self.value = jg.full([2, 3], start + 0.5, "float64")

first, second = Holder(1), Holder(2)
other, spare = second, [4.0]
window, array = collections.deque(maxlen=3), np.arange(3.0)
SCALE, rng, out = 1.5, random.Random(0), io.StringIO()

def counter():
    total = 0
    def tick():
        nonlocal total
        total += 1
        return total
    return tick

tick = counter()

@contextlib.contextmanager
def flagged(holder):
    holder.flag = True
    try:
        yield
    finally:
        holder.count += 1

def checked(v):
    if v.sum() > 0.4:
        raise ValueError("too large")
    return v * 0.5

def observed():
    holders = [[h.count, h.rate, h.flag, h.gain, h.items, h.table, h.value] for h in (first, second)]
    shared = [first.items is second.items, first.value is second.value, first.table is second.table]
    return [holders, shared, spare, list(window), array, SCALE, tick(), rng.random(), out.getvalue()]

def f(x, y, n):
    global SCALE
    a, b, s, mine, memo = x * 1, y * 1, 1.0, [1.0], {}
"""
RESULT = "[a * s, b + sum(mine) + len(memo)]"
CHANGES = (
    *("first.rate += 0.125", "second.count += 3", "SCALE = SCALE + 1", "array[1] += 1", "first.flag = not first.flag"),
    *("other = first", "other = second", "second.items = first.items", "second.table = first.table"),
    *("second.value = first.value", "second.value = first.value.detach()", "first.items.append(0.75)"),
    *("first.items = spare", "first.table['c'] = 3.0", "first.table.pop('a', None)", "first.value.add_(first.value)"),
    *("Base.gain += 0.5", "Holder.gain = 3.0", "first.gain = 0.125", "Holder.doubled = 7.0", "first.rate = 1"),
)


class _Writer:
    def __init__(self, choose):
        self.choose, self.lines = choose, []

    def holder(self):
        return self.choose.one("first", "second", "other")

    def key(self):
        return self.choose.one("'a'", "'b'", "'c'", f"{self.holder()}.count % 3")

    def number(self):
        h = self.holder()
        return self.choose.one(
            *(f"{h}.rate", f"{h}.count", f"{h}.gain", f"{h}.doubled", "SCALE", "s", "0.75", "len(window)", "tick()"),
            *(f"{h}.items[-1]", f"len({h}.items)", f"{h}.table.get({self.key()}, 0.5)", f"sum({h}.table.values())"),
            *("float(array[1])", "float(array.sum())", "rng.random()", "a.mean().item()", "float(b.numpy().max())"),
        )

    def tensor(self):
        p, q = (self.choose.one("a", "b", "x", "y", f"{self.holder()}.value") for _ in range(2))
        return self.choose.one(
            *(f"jg.sin({p} * {self.number()})", f"jg.tanh({p} + {q})", f"jg.cos({p} + jg.to_tensor(array))"),
            *(f"checked({p})", f"jg.to_tensor(np.tanh({p}.numpy()))"),
        )

    def test(self):
        h = self.holder()
        return self.choose.one(
            *("a.sum() > 0.11", "n > 1", f"{h}.flag", f"{h}.count % 2 == 0", f"{self.key()} in {h}.table"),
            *("other is first", "first.items is second.items", f"{self.number()} > 0.8"),
        )

    def simple(self):
        h, v, number = self.holder(), self.choose.one("a", "b"), self.number()
        return self.choose.one(
            *[f"{v} = {self.tensor()}"] * 4,
            *(f"s = s * 0.5 + {number}", f"{h}.count += 1", f"{h}.rate = {number}", f"{h}.flag = not {h}.flag"),
            *(f"{h}.items.append({number})", f"{h}.items[0] = {number}", f"{h}.table[{self.key()}] = {number}"),
            *(f"{h}.value = ({self.tensor()}).detach()", f"{h}.value.add_({v}.detach())", f"SCALE = {number}"),
            *(f"window.append({number})", f"array[0] = {number}", f"mine.append({number})", f"memo['k'] = {number}"),
            *(f"{h}.items = {self.holder()}.items", f"{h}.table.pop({self.key()}, None)", "print('here', file=out)"),
            f"s = {h}.table[{self.key()}]",
        )

    def block(self, depth):
        for _ in range(self.choose.between(1, 3) + 2 * (depth == 1)):
            crowded = depth > 2 or len(self.lines) > 14
            for opening in () if crowded else self.choose.one((), (), *self.openings()):
                self.lines.append("    " * depth + opening)
                self.block(depth + 1)
            self.lines.append("    " * depth + self.simple())

    def openings(self):
        return (
            (f"if {self.test()}:",),
            (f"if {self.test()}:", "else:"),
            (f"for _ in range({self.choose.one('2', 'n')}):",),
            ("try:", self.choose.one("except ValueError:", "except (KeyError, ValueError):", "finally:")),
            (f"with flagged({self.holder()}):",),
        )


@st.composite
def state_programs(draw):
    choose = Chooser(draw)
    writer = _Writer(choose)
    writer.block(1)
    changes = ["; ".join(choose.one("pass", *CHANGES) for _ in range(2)) for _ in range(4)]
    source = PRELUDE + "\n".join([*writer.lines, f"    return {RESULT}\n", f"CHANGES = {changes}\n"])
    return Program(source, ((2, 3), (2, 3)), "float64", choose.one("none", "none", "outside"), False)
