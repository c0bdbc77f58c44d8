"""The printer, parser and verifier."""

import re
import textwrap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from ir_samples import SAMPLES

from jitgraph.ir import dims, ops
from jitgraph.ir.builder import Builder, grad_mode, located
from jitgraph.ir.graph import Location, Region, Value
from jitgraph.ir.replay import interpret, trace
from jitgraph.ir.text.parser import ParseError, parse
from jitgraph.ir.text.printer import to_text
from jitgraph.ir.types import BOOL, DTYPES, FLOAT32, FLOAT64, TensorType
from jitgraph.ir.verifier import VerifyError, verify

VECTOR = TensorType(FLOAT32, (3,))
quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)

EVERYTHING = """\
program(%x: float32[n0, 2], %k: int64[]):
  %0: bool[] = less(%k, 9)
  check(%0, %k, error=IndexError, message="{0} is \\"large\\"")
  %1: bool[n1, 0] = bind_dim(%k)
  %2: float32[2] = constant(value=float32[2]{0.5, -inf})
  %3: bool[n1, 0], %y: float32[n2, 2] = loop(%x, %2, carries=1, length=n1)
    body(%i: int64[], %y: float32[n3, 2], %c: float32[2]):
      %4: float32[n3, 2] = maximum(%y, %c) no_grad
      %5: float32[2*n3, 2] = concat(%4, %y, axis=0)
      return %5
  %6: float32[n4, 2] = cond(%0, %y)
    then(%y: float32[n2, 2]):
      %7: float32[min(3, n2), 2] = slice(%y, starts=[0, 0], sizes=[min(3, n2), 2], steps=[1, 1])
      return %7
    otherwise(%y: float32[n2, 2]):
      %8: float32[n2, 2] = softmax(%y, axis=1)
      return %8
  return %6, float64(1e-05), true
"""


def test_prints_names_locations_and_inline_constants():
    with Builder() as builder, located(Location("/home/me/model.py", 12)):
        h = ops.tanh(builder.param(TensorType(FLOAT32, (dims.fresh(), 4)), "x"))
        with grad_mode(False):
            again = h * 0.1
        h.name = again.name = "h"
        program = builder.close([-again])
    assert re.sub(" +#", " #", to_text(program, locations=True)) == textwrap.dedent("""\
        program(%x: float32[n0, 4]):
          %h: float32[n0, 4] = tanh(%x) # model.py:12
          %h.1: float32[n0, 4] = mul(%h, 0.1) no_grad # model.py:12
          %0: float32[n0, 4] = neg(%h.1) # model.py:12
          return %0
    """)


def test_every_construct_reads_back():
    assert to_text(parse(EVERYTHING)) == EVERYTHING


@pytest.mark.parametrize("name", SAMPLES)
def test_printed_programs_read_back_and_compute_the_same(name):
    program, draws = SAMPLES[name]()
    verify(program)
    text = to_text(program, locations=True)
    again = parse(text)
    assert to_text(again, locations=True) == text
    for got, wanted in zip(interpret(again, *draws[-1]), interpret(program, *draws[-1]), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_types_may_be_left_out_and_layout_is_free():
    text = "\ufeff\r\n# a comment\r\nprogram(%größe: float64[batch,\r\n2]):\r\n\t%y = mul(%größe, 2.0)\r\nreturn %y"
    assert "%y: float64[n0, 2] = mul(%größe, 2.0)" in to_text(parse(text))


def test_long_statements_wrap():
    text = to_text(trace(lambda *parts: [ops.concat(parts, 0)], [VECTOR] * 60))
    assert max(map(len, text.splitlines())) <= 100
    assert to_text(parse(text)) == text


def test_large_constants_are_elided_only_on_request():
    program = trace(lambda: [ops.constant(np.arange(100.0))], [])
    assert interpret(parse(to_text(program)))[0][99] == 99
    with pytest.raises(ParseError, match="left out"):
        parse(to_text(program, elide=True))


@quick
@given(
    st.sampled_from(DTYPES).flatmap(
        lambda dtype: arrays.arrays(dtype, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
    )
)
def test_constants_keep_their_value(array):
    (got,) = interpret(parse(to_text(trace(lambda: [ops.constant(array)], []))))
    np.testing.assert_array_equal(got, array, strict=True)
    for part in np.real, np.imag:
        assert (np.signbit(part(got)) == np.signbit(part(array)))[array == array].all()


@quick
@given(st.text(), st.text(), st.text(min_size=1))
def test_the_users_text_stays_text(name, message, file):
    with Builder() as builder, located(Location(file, 1)):
        flag = builder.param(TensorType(BOOL, ()), name)
        ops.check(flag, ValueError, message)
        program = builder.close([flag, builder.param(VECTOR, name)])
    (node,) = parse(to_text(program, locations=True)).nodes
    assert node.op.message == message


def test_a_users_exception_is_written_as_its_known_base():
    class Mine(KeyError):
        pass

    program = trace(lambda flag: ops.check(flag, Mine, "") or [], [TensorType(BOOL, ())])
    assert parse(to_text(program)).nodes[0].op.error is KeyError


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("%y = nope(%x)", "there is no op 'nope'"),
        ("%y = neg(%z)", "%z is not defined"),
        ("%x = neg(%x)", "%x is defined twice"),
        ("%y: float32[4] = neg(%x)", r"declared as \[float32\[4\]\], but are \[float32\[3\]\]"),
        ("%y: float32[m] = neg(%x)", "declared as"),
        ("%y, %z = neg(%x)", "gives 1 results, but 2 are named"),
        ("%y = add(%x, 1)", "one dtype"),
        ("%y = iota(size=m)", "no parameter or earlier result binds"),
        ("%y = cumsum(%x, axis=0.0)", "'axis' has the wrong type"),
        ("%y = cumsum(%x, axis=0, axis=0)", "given twice"),
        ("%y = cumsum(%x, axes=0)", "no attribute 'axes'"),
        ("%y = cumsum(%x, axis=__import__(os))", "no function '__import__'"),
        ("%y = cumsum(%x, axis=<function>)", "Python object"),
        ("%y = constant(value=int8[1]{300})", "do not make a int8"),
        ("%y = constant(value=@0)", "no array @0"),
        ('check(true, error=SystemExit, message="")', "'error' has the wrong type"),
        ("%y = reshape(%x, shape=" + "[" * 500, "nested more than"),
        ("%y = neg(%x) extra", "expected the end of the line, but found 'extra'"),
    ],
)
def test_errors_name_the_line(statement, problem):
    with pytest.raises(ParseError, match=f"^line 3: .*{problem}"):
        parse(f"program(%x: float32[3]):\n\n  {statement}\n  return %x\n")


_PIECES = re.findall(r"%\w+ *|\w+ *|\n *|. *", EVERYTHING)
_EDITS = st.tuples(
    st.integers(0, len(_PIECES) - 1),
    st.one_of(st.sampled_from([*_PIECES, "", "-1", "9" * 30, "1e999", "none", "nan", "@"]), st.text(max_size=3)),
    st.booleans(),
)


@settings(quick, max_examples=500)
@given(st.lists(_EDITS, min_size=1, max_size=3))
def test_edited_text_is_refused_or_valid(edits):
    pieces = list(_PIECES)
    for position, piece, inserts in edits:
        pieces[position] = f"{piece} {pieces[position]}" if inserts else piece
    try:
        program = parse("".join(pieces))
    except ParseError as error:
        assert 1 <= error.line <= len(EVERYTHING.splitlines()) + 9
    else:
        assert to_text(parse(to_text(program))) == to_text(program)


@quick
@given(st.text())
def test_arbitrary_text_is_refused(text):
    with pytest.raises(ParseError):
        parse(f"program({text}")


def _chain():
    return trace(lambda x: [ops.exp(ops.sin(x))], [VECTOR])


def _swap_nodes(program):
    program.nodes.reverse()


def _retype(program):
    program.nodes[0].outputs[0].dtype = FLOAT64


def _repeat_node(program):
    program.nodes.append(program.nodes[0])


def _use_concrete(program):
    program.nodes[0].inputs = [Value(np.zeros(3, np.float32))]


def _drop_result(program):
    program.nodes.pop()


def _unbind(program):
    program.params[0].shape = (dims.fresh() + 1,)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (_swap_nodes, r"exp at test_ir_text.py:\d+: operand 0, .* is not defined earlier"),
        (_retype, "sin at .*declared as"),
        (_repeat_node, "defined twice"),
        (_use_concrete, "not defined earlier"),
        (_drop_result, "returned value 0"),
        (_unbind, "no parameter or earlier result binds"),
    ],
)
def test_the_verifier_names_the_pass_and_the_fault(damage, problem):
    program = _chain()
    verify(program)
    damage(program)
    with pytest.raises(VerifyError, match=f"^invalid IR after cse: .*{problem}"):
        verify(program, after="cse")


def test_regions_must_be_closed():
    program = parse(EVERYTHING)
    branch = program.nodes[-3].op.otherwise
    branch.nodes[0].inputs = [program.params[0]]
    with pytest.raises(VerifyError, match="not defined earlier in the same region"):
        verify(program)


def test_a_symbol_bound_in_a_branch_does_not_leak():
    program = parse(EVERYTHING)
    body = next(node.op.body for node in program.nodes if node.op.name == "loop")
    leak = trace(lambda: [ops.Iota(body.params[1].shape[0])()], [])
    with pytest.raises(VerifyError, match="binds"):
        verify(Region(program.params, [*program.nodes, *leak.nodes], leak.results))


def test_unrelated_sizes_cannot_be_declared_equal():
    text = "program(%a: bool[4]):\n%i: int64[m] = nonzero(%a)\n%j: int64[m] = nonzero(%a)\nreturn %j"
    with pytest.raises(ParseError, match="line 3: .*declared as"):
        parse(text)
