"""Each level of nested loops is traced a few times for each level around it, and not twice as often as that level."""

import linecache

import pytest

import jitgraph as jg
from jitgraph.jit._control.loop import StagedLoop

DEPTH = 7
WEIGHT = jg.to_tensor([0.5, 1.5], stop_gradient=False)


def nested(before, inside, after, depth):
    lines = ["def f(x, n):", " found, joined = [x], x"]
    for level in range(depth):
        own = [before, "for _ in range(n):", " x = (x * WEIGHT).sin()", f" {inside}"]
        lines += [" " * (level + 1) + line.format(level) for line in own]
    for level in reversed(range(depth)):
        lines.append(" " * (level + 1) + after.format(level))
    source = "\n".join([*lines, " return jg.stack(found).sum() + joined.sum() + x\n"])
    name, scope = f"<nested {hash(source)}>", {"__name__": "nested", "jg": jg, "WEIGHT": WEIGHT}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return scope["f"]


@pytest.mark.parametrize(
    "lines",
    [
        ("pass", "found.append(x)", "pass"),
        ("own{0} = []", "own{0}.append(x)", "x = x + jg.stack(own{0}).mean(0)"),
        ("pass", "joined = jg.concat([joined, x])", "pass"),
    ],
    ids=["one list", "a list for each", "a growing tensor"],
)
def test_what_grows_does_not_double_the_tracing(lines, monkeypatch):
    arguments, function = (jg.ones([2]), jg.to_tensor(2)), nested(*lines, 3)
    assert jg.allclose(jg.to_static(function, full_graph=True)(*arguments), function(*arguments))
    trips, trace_trip = [], StagedLoop._trace_trip
    monkeypatch.setattr(StagedLoop, "_trace_trip", lambda *args: trips.append(1) or trace_trip(*args))
    jg.to_static(nested(*lines, DEPTH), full_graph=True).program(*arguments)
    assert len(trips) < DEPTH**3


def test_a_size_that_varied_in_one_call_of_a_loop_is_fixed_in_another():
    def repeated(x, extra, n):
        for _ in range(n):
            x = jg.concat([x, extra])
        return x

    def f(x, n):
        grown, same = repeated(x, x, n), repeated(x, x[:0], n)
        return grown.sum() * {2: 10}[len(same)]

    assert jg.to_static(f, full_graph=True)(jg.ones([2]), jg.to_tensor(3)).item() == 80
