"""Random Python with nested control flow on tensors, and with mutation of tensors, containers and outer state."""

from fuzz.programs import GRADIENTS, Chooser, Program
from hypothesis import strategies as st

PRELUDE = """\
class State:
    def __init__(self):
        self.calls, self.gain, self.total = 0, 0.5, jg.zeros([], "{dtype}")

    def note(self, value):
        self.total.add_(value.detach().mean())


state = State()

def observed():
    return state.total, state.calls


def squash(v):
    while v.abs().max() > 1.3:
        v = v * 0.6
    return v if v.sum() > 0 else jg.sin(v)


def f(x, y, n):
    a, b, c, k, s, done = x * 1, y * 1, x * y, 0, 1.0, False
    kept, box, grown = [x], {{"v": y}}, x
"""
RESULT = "[a, b + box['v'], c * s + k, jg.stack(kept).sum(0), grown]"


class _Writer:
    def __init__(self, choose, mutates, length):
        self.choose, self.mutates, self.length = choose, mutates, length
        self.lines, self.loops, self.indices = [], 0, []

    def name(self):
        return self.choose.one("a", "b", "c")

    def operand(self):
        return self.choose.one("a", "b", "c", "x", "y", "box['v']", "kept[-1]")

    def number(self):
        return self.choose.one("0.7", "s", "(k % 3)", "state.gain", *(f"({i} * 0.3)" for i in self.indices))

    def expression(self):
        p, q = self.operand(), self.operand()
        row = self.choose.one("0", "k", *self.indices)
        options = [
            f"jg.tanh({p} + {q})",
            f"jg.sin({p}) * {self.number()}",
            f"jg.sin({p} * {q})",
            f"{p} * 1",
            f"squash({p}) * 1",
        ]
        options += [
            f"jg.cos({p}) * jg.tanh({q}[{row} % 2])",
            f"jg.tanh({p} @ ({q}.T @ y))",
            f"jg.cos({p} + grown.mean(0))",
        ]
        return self.choose.one(*options) if not self.choose.rarely(8) else f"({p} * 0.9 if {self.test()} else -{q})"

    def test(self, depth=0):
        p, q = self.operand(), self.operand()
        if depth < 2 and self.choose.rarely(4):
            first, second = self.test(depth + 1), self.test(depth + 1)
            return self.choose.one(f"({first} and {second})", f"({first} or {second})", f"not {first}")
        options = [f"{p}.sum() > 0.11", f"{p}.mean() < {q}[0, 0] + 0.03", "n > 1", "k % 2 == 0", "done", "s < 0.8"]
        return self.choose.one(*options, f"-0.31 < {p}[1, 0] < 0.62", *(f"{i} == 1" for i in self.indices))

    def simple(self):
        v, value = self.name(), self.expression()
        options = [f"{v} = {value}"] * 4 + [
            "a, b = b, a",
            "k += 1",
            "s *= 0.9",
            "done = not done",
            f"box['v'] = {value}",
        ]
        options += [f"kept.append({value})", f"grown = jg.concat([grown, ({value})[:1]])", f"state.note({v})"]
        options += ["state.calls += 1", f"{v} += jg.tanh({self.operand()})"]
        if self.mutates:
            options += [f"{v}[k % 2] = ({value})[0]", f"{v}.scale_(0.8)", f"{v}[:, 0].add_({self.operand()}[:, 1])"]
        return self.choose.one(*options)

    def block(self, depth, in_loop):
        for _ in range(self.choose.between(1, 3) + (depth == 1)):
            self.statement(depth, in_loop)

    def emit(self, depth, line):
        self.lines.append("    " * depth + line)

    def statement(self, depth, in_loop):
        crowded = depth > 3 or len(self.lines) > self.length
        match "simple" if crowded else self.choose.one("simple", "if", "loop", "simple", "jump"):
            case "simple":
                self.emit(depth, self.simple())
            case "if":
                for opening in ["if", *self.choose.one([], ["else"], ["elif"], ["elif", "else"])]:
                    self.emit(depth, "else:" if opening == "else" else f"{opening} {self.test()}:")
                    self.block(depth + 1, in_loop)
            case "jump":
                self.emit(depth, f"if {self.test()}:")
                self.emit(
                    depth + 1, self.choose.one(*(["break", "continue"] * 2 if in_loop else []), f"return {RESULT}")
                )
            case "loop":
                self.loop(depth, in_loop)

    def loop(self, depth, in_loop):
        self.loops += 1
        index = f"i{self.loops}"
        trips = self.choose.one("n", "2", "n, 0, -1", None, "1, n + 1", "17" if depth == 1 else "3")
        if trips is None:
            self.emit(depth, f"{index} = 0")
            self.emit(depth, f"while {index} < 3 and {self.test()}:")
            self.emit(depth + 1, f"{index} += 1")
        else:
            self.emit(depth, f"for {index} in range({trips}):")
        self.indices.append(index)
        self.block(depth + 1, True)
        self.indices.pop()
        if self.choose.rarely(6):
            self.emit(depth, "else:")
            self.block(depth + 1, in_loop)


@st.composite
def control_programs(draw):
    choose = Chooser(draw)
    gradient, shape = choose.one(*GRADIENTS), choose.one((2, 3), (3, 17), (5, 2))
    length = 18 if gradient == "none" else 3 if "twice" in gradient else 7  # each order multiplies the compile time
    writer = _Writer(choose, gradient == "none" or choose.rarely(4), length)
    writer.block(1, False)
    source = PRELUDE.format(dtype="float64") + "\n".join([*writer.lines, f"    return {RESULT}\n"])
    return Program(source, (shape, shape), "float64", gradient, choose.rarely(5))
