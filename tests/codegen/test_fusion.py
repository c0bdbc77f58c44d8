"""Which ops end up in one kernel. Each test gives a program, then its steps."""

from native import assert_same, check_program, sample

from jitgraph.codegen import compile_program, llvm_text
from jitgraph.codegen.llvm.link import assembly
from jitgraph.codegen.schedule import fusion_groups, schedule
from jitgraph.codegen.target import target_for
from jitgraph.ir.text.parser import parse
from jitgraph.ir.verifier import verify
from jitgraph.passes.machine import Machine
from jitgraph.passes.slices import slices_first

SOFTMAX = """
program(%x: float32[64, 50], %w: float32[50]):
  %s = mul(%x, %w)
  %top = reduce(%s, kind="max", axes=[1])
  %d = sub(%s, %top)
  %e = exp(%d)
  %total = reduce(%e, kind="sum", axes=[1])
  %y = div(%e, %total)
  %columns = reduce(%y, kind="sum", axes=[0])
  return %y, %columns
"""


def arguments(program):
    return [sample(param.shape, param.dtype.name, seed) for seed, param in enumerate(program.params)]


def steps_of(text, scale=None):
    """Also checks that the fused program is right. A small `scale` keeps a sine from amplifying rounding."""
    program = parse(text)
    check_program(program, [x if scale is None else x * scale for x in arguments(program)])
    groups = fusion_groups(program)
    assert sorted(id(node) for group in groups for node in group.nodes) == sorted(map(id, program.nodes))
    names = [[node.op.name for node in group.nodes if node.op.name != "constant"] for group in groups]
    return [f"{group.kind}: {' '.join(ops)}" for group, ops in zip(groups, names)]


def test_a_softmax_and_a_sum_across_its_rows_are_one_pass():
    assert steps_of(SOFTMAX) == ["rows: mul reduce sub exp reduce div reduce"]


def test_fusion_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("JITGRAPH_FUSE", "0")
    program = parse(SOFTMAX)
    _, rows = check_program(program, arguments(program)).profile(*arguments(program))
    assert len(rows) == len(program.nodes)


def test_reshapes_and_transposes_do_not_end_a_kernel():
    assert steps_of("""
program(%x: float32[6, 20]):
  %a = exp(%x)
  %b = reshape(%a, shape=[2, 3, 4, 5])
  %c = permute(%b, perm=[2, 0, 1, 3])
  %d = sin(%c)
  return %a, %d
""") == ["elementwise: exp reshape permute sin"]


def test_reading_other_elements_does():
    assert steps_of("""
program(%x: float32[20, 20]):
  %a = exp(%x)
  %t = permute(%a, perm=[1, 0])
  %b = add(%a, %t)
  return %b
""") == ["elementwise: exp", "elementwise: permute add"]


def test_kernels_that_read_one_array_share_the_pass():
    assert steps_of("""
program(%x: float32[99]):
  %a = exp(%x)
  %b = sin(%x)
  return %a, %b
""") == ["elementwise: exp sin"]


def test_a_kernel_cannot_surround_a_product():
    assert steps_of(
        """
program(%x: float32[20, 20]):
  %a = tanh(%x)
  %p = matmul(%a, %x)
  %b = mul(%p, %a)
  %c = sin(%b)
  return %b, %c
""",
        scale=0.25,
    ) == ["elementwise: tanh", "matmul: matmul", "elementwise: mul sin"]


def test_products_take_in_their_sum_and_its_activation():
    assert steps_of("""
program(%x: float32[9, 20], %w: float32[20, 20], %b: float32[20]):
  %t = permute(%w, perm=[1, 0])
  %p = matmul(%x, %w)
  %q = matmul(%x, %t)
  %s = add(%p, %q)
  %z = add(%s, %b)
  %y = tanh(%z)
  return %y
""") == ["matmul: permute matmul matmul add add tanh"]


def test_heads_are_split_and_joined_without_a_copy():
    plan = schedule(
        parse("""
program(%x: float32[18, 24], %p: float32[2, 3, 9, 9], %w: float32[24, 24]):
  %split = reshape(%x, shape=[2, 9, 3, 8])
  %v = permute(%split, perm=[0, 2, 1, 3])
  %mixed = matmul(%p, %v)
  %back = permute(%mixed, perm=[0, 2, 1, 3])
  %joined = reshape(%back, shape=[18, 24])
  %y = matmul(%joined, %w)
  %both = concat(%y, %joined, axis=1)
  return %both
"""),
        Machine(),
    )
    assert [step.kind for step in plan.block.steps] == ["matmul", "matmul"]


def test_a_cheap_value_is_computed_again_rather_than_stored():
    text = """
program(%x: float32[40, 40]):
  %y = tanh(%x)
  %square = mul(%y, %y)
  %slope = sub(1.0, %square)
  %first = mul(%slope, %x)
  %p = matmul(%y, %first)
  %second = mul(%slope, %p)
  return %second
"""
    assert len(steps_of(text)) == 2
    assert len(schedule(parse(text), Machine()).block.steps[0].writes) == 2


def test_gates_split_from_a_sum_need_no_kernel_of_their_own():
    program = parse("""
program(%x: float32[8, 40], %b: float32[40]):
  %z = add(%x, %b)
  %left = slice(%z, starts=[0, 0], sizes=[8, 20], steps=[1, 1])
  %right = slice(%z, starts=[0, 20], sizes=[8, 20], steps=[1, 1])
  %y = mul(%left, %right)
  return %y
""")
    x, b = arguments(program)
    assert len(fusion_groups(program)) == 2
    verify(program := slices_first(program))
    assert len(fusion_groups(program)) == 1
    assert_same(compile_program(program)(x, b), [(x + b)[:, :20] * (x + b)[:, 20:]], exact=True)


def test_equal_kernels_are_compiled_once():
    def layers(count):
        lines = [f"  %p{i} = matmul(%h{i}, %w)\n  %h{i + 1} = tanh(%p{i})\n" for i in range(count)]
        text = f"program(%h0: float32[8, 8], %w: float32[8, 8]):\n{''.join(lines)}  return %h{count}"
        return llvm_text(parse(text)).count("define ")

    assert layers(40) == layers(4)


def test_profile_counts_work():
    program = parse(SOFTMAX)
    _, (row,) = compile_program(program).profile(*arguments(program))
    assert (row.kind, row.runs, row.flops, row.bytes) == ("rows", 1, 7 * 64 * 50, 4 * (2 * 64 * 50 + 2 * 50))


def test_kernels_compile_for_arm():
    target = target_for("aarch64", 2)
    assert "fdiv\tv" in assembly(llvm_text(parse(SOFTMAX), target), target)
