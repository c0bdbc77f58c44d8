"""Each pass as IR before and after. Both sides must also compute the same."""

import textwrap

import numpy as np
import pytest

from jitgraph.ir.replay import interpret
from jitgraph.ir.text.parser import parse
from jitgraph.ir.text.printer import to_text
from jitgraph.ir.verifier import verify
from jitgraph.passes import autodiff
from jitgraph.passes.cse import cse
from jitgraph.passes.dce import dce
from jitgraph.passes.decompose import decompose
from jitgraph.passes.hoist import hoist
from jitgraph.passes.layout import assign_layouts
from jitgraph.passes.machine import Machine
from jitgraph.passes.simplify import simplify
from jitgraph.passes.slices import slices_first


def anonymous(program):
    for value in [*program.params, *(v for n in program.walk() for v in n.outputs)]:
        value.name = None
    for value in (v for n in program.walk() for region in n.op.regions for v in region.params):
        value.name = None
    return to_text(program)


def check(run, before, after, same_values=True):
    before, after = (parse(textwrap.dedent(text).strip()) for text in (before, after))
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-2, 2, param.shape).astype(param.dtype) for param in before.params]
    want = interpret(before, *arrays)
    got = run(before)
    verify(got)
    assert anonymous(got) == anonymous(after)
    for a, b in zip(interpret(got, *arrays), want, strict=True) if same_values else ():
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-4)


def straight(body):
    return "program(%x: float32[4, 6], %y: float32[4, 6]):\n" + "\n".join(f"  {line}" for line in body.split("; "))


def window(start, size):
    return f"starts=[0, {start}], sizes=[4, {size}], steps=[1, 1]"


REWRITES = {
    "gradient markers": ("%a = stop_gradient(%x); %b = identity(%a); %c = overlay(%y, %b); return %c", "return %x"),
    "unit factors": ("%a = mul(%x, 1.0); %b = mul(%a, -1.0); return %b", "%b = neg(%x); return %b"),
    "exact zero": ("%a = sub(%x, 0.0); %b = add(%a, -0.0); return %b", "return %x"),
    "negation": (
        "%a = neg(%x); %b = mul(%a, %y); %c = add(%x, %b); %d = add(%a, %c); return %d",
        "%b = mul(%x, %y); %c = sub(%x, %b); %d = sub(%c, %x); return %d",
    ),
    "gathered positions": (
        "%i = cast(%x, dtype=int64); %a = iota(size=9); %b = gather(%a, %i, axis=0); return %b",
        "%i = cast(%x, dtype=int64); %a = minimum(%i, 8); %b = maximum(%a, 0); return %b",
    ),
    "double negation": ("%a = neg(%x); %b = neg(%a); return %b", "return %x"),
    "power of two": ("%a = div(%x, 4.0); return %a", "%a = mul(%x, 0.25); return %a"),
    "square": ("%a = pow(%x, 2.0); return %a", "%a = mul(%x, %x); return %a"),
    "folding": (
        "%a = broadcast(4.0, shape=[4, 6]); %b = sqrt(%a); %c = add(%x, %b); return %c",
        "%c = add(%x, 2.0); return %c",
    ),
    "commuted twins": (
        "%a = mul(%x, %y); %b = mul(%y, %x); %c = add(%a, %b); return %c",
        "%a = mul(%x, %y); %c = add(%a, %a); return %c",
    ),
    "permutes": (
        "%a = reshape(%x, shape=[4, 2, 3]); %b = permute(%a, perm=[1, 2, 0]); "
        "%c = permute(%b, perm=[0, 2, 1]); return %c",
        "%a = reshape(%x, shape=[4, 2, 3]); %c = permute(%a, perm=[1, 0, 2]); return %c",
    ),
    "reshapes": ("%a = reshape(%x, shape=[24]); %b = reshape(%a, shape=[4, 6]); return %b", "return %x"),
    "slices": (
        f"%a = slice(%x, starts=[0, 5], sizes=[4, 3], steps=[1, -2]); %b = slice(%a, {window(1, 2)}); return %b",
        "%b = slice(%x, starts=[0, 3], sizes=[4, 2], steps=[1, -2]); return %b",
    ),
    "slice of a concat": (
        f"%a = concat(%x, %y, axis=1); %b = slice(%a, {window(7, 2)}); return %b",
        f"%b = slice(%y, {window(1, 2)}); return %b",
    ),
    "concat of slices": (
        f"%a = slice(%x, {window(0, 2)}); %b = slice(%x, {window(2, 4)}); %c = concat(%a, %b, axis=1); return %c",
        "return %x",
    ),
    "neighbouring gradients": (
        f"%a = embed(%x, {window(6, 6)}, shape=[4, 12]); %b = embed(%y, {window(0, 6)}, shape=[4, 12]); "
        "%c = add(%a, %b); return %c",
        "%c = concat(%y, %x, axis=1); return %c",
    ),
    "widening cast": ("%a = cast(%x, dtype=float64); %b = cast(%a, dtype=float32); return %b", "return %x"),
}

# Each of these would lose a NaN, an infinity, a rounding or the sign of a zero.
KEPT = [
    "%a = add(%x, 0.0); return %a",
    "%a = mul(%x, 0.0); return %a",
    "%a = sub(%x, %x); return %a",
    "%a = div(%x, %x); return %a",
    "%a = div(%x, 3.0); return %a",
    "%a = exp(%x); %b = log(%a); return %b",
    "%a = cast(%x, dtype=float16); %b = cast(%a, dtype=float32); return %b",
    "%a = sub(%x, %y); %b = sub(%y, %x); return %a, %b",
]


@pytest.mark.parametrize(("before", "after"), [*REWRITES.values(), *zip(KEPT, KEPT)], ids=[*REWRITES, *KEPT])
def test_simplify(before, after):
    check(lambda program: dce(simplify(program)), straight(before), straight(after))


def test_cse():
    before = straight("%a = sin(%x); %b = sin(%x); %c = mul(%a, %b); return %c")
    check(cse, before, straight("%a = sin(%x); %c = mul(%a, %a); return %c"))


def test_decompose():
    check(decompose, straight("%a = silu(%x); return %a"), straight("%a = sigmoid(%x); %b = mul(%x, %a); return %b"))


def test_backward():
    after = """
    program(%x: float32[4, 6], %y: float32[4, 6], %g: float32[4, 6]):
      %a = mul(%g, %y)
      %b = mul(%g, %x)
      return %a, %b
    """
    before = straight("%a = mul(%x, %y); return %a")
    check(lambda program: dce(simplify(autodiff.backward(program).program)), before, after, same_values=False)


def test_dce_drops_dead_carries_outputs_and_operands():
    before = """
    program(%x: float32[3], %y: float32[3]):
      %unused = exp(%y)
      %n, %a, %b, %c = loop(%x, %x, %unused, carries=2, length=4)
        body(%i: int64[], %p: float32[3], %q: float32[3], %k: float32[3]):
          %r = sin(%p)
          %s = add(%q, %k)
          return %r, %s, %s
      return %a
    """
    after = """
    program(%x: float32[3], %y: float32[3]):
      %n, %a = loop(%x, carries=1, length=4)
        body(%i: int64[], %p: float32[3]):
          %r = sin(%p)
          return %r
      return %a
    """
    check(dce, before, after)


def test_hoist_moves_invariants_and_products_out():
    before = """
    program(%xs: float32[5, 2, 3], %w: float32[3, 3], %h: float32[2, 3]):
      %n, %last, %sum = loop(%h, %w, %xs, %w, carries=2, scanned=1, length=5)
        body(%i: int64[], %p: float32[2, 3], %total: float32[3, 3], %x: float32[2, 3], %k: float32[3, 3]):
          %e = tanh(%k)
          %a = matmul(%x, %e)
          %b = mul(%a, %p)
          %t = permute(%p, perm=[1, 0])
          %m = matmul(%t, %x)
          %s = add(%total, %m)
          return %b, %s
      return %last, %sum
    """
    after = """
    program(%xs: float32[5, 2, 3], %w: float32[3, 3], %h: float32[2, 3]):
      %e = tanh(%w)
      %tall = reshape(%xs, shape=[10, 3])
      %a = matmul(%tall, %e)
      %rows = reshape(%a, shape=[5, 2, 3])
      %n, %last, %ps = loop(%h, %rows, carries=1, scanned=1, length=5)
        body(%i: int64[], %p: float32[2, 3], %row: float32[2, 3]):
          %b = mul(%row, %p)
          return %b, %p
      %flat = reshape(%ps, shape=[10, 3])
      %t = permute(%flat, perm=[1, 0])
      %m = matmul(%t, %tall)
      %sum = add(%w, %m)
      return %last, %sum
    """
    check(lambda program: dce(hoist(program)), before, after)


def test_layout_transposes_a_narrow_chain():
    head = "program(%x: float32[200, 2], %v: float32[2, 5], %b: float32[5], %w: float32[5, 3]):\n  "
    before = "%p = matmul(%x, %v); %q = add(%p, %b); %r = matmul(%q, %w); return %r"
    after = (
        "%xt = permute(%x, perm=[1, 0]); %vt = permute(%v, perm=[1, 0]); %p = matmul(%vt, %xt); "
        "%c = reshape(%b, shape=[5, 1]); %q = add(%p, %c); %wt = permute(%w, perm=[1, 0]); %r = matmul(%wt, %q); "
        "%s = permute(%r, perm=[1, 0]); return %s"
    )
    check(
        lambda program: dce(assign_layouts(program, Machine())),
        *(head + text.replace("; ", "\n  ") for text in (before, after)),
    )


def test_slices_move_above_a_cheap_op():
    before = """
    program(%x: float32[2, 6], %bias: float32[6]):
      %sum = add(%x, %bias)
      %gate = slice(%sum, starts=[0, 3], sizes=[2, 3], steps=[1, 1])
      %y = tanh(%gate)
      return %y
    """
    after = """
    program(%x: float32[2, 6], %bias: float32[6]):
      %xs = broadcast(%x, shape=[2, 6])
      %a = slice(%xs, starts=[0, 3], sizes=[2, 3], steps=[1, 1])
      %biases = broadcast(%bias, shape=[2, 6])
      %b = slice(%biases, starts=[0, 3], sizes=[2, 3], steps=[1, 1])
      %gate = add(%a, %b)
      %y = tanh(%gate)
      return %y
    """
    check(slices_first, before, after)
