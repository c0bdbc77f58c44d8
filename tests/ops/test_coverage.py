"""An op or a tensor function without a row in tests/op_table fails here."""

from pathlib import Path

from op_table import ROWS
from op_table.running import program_of, unrelated_symbols
from op_table.sampling import SAMPLERS

import jitgraph as jg
from jitgraph.ir.graph import OPS
from jitgraph.ir.text.registry import load_families

# These compute no tensor from tensors; they have tests of their own.
NOT_OPS = {
    *("broadcast_shape", "finfo", "from_dlpack", "iinfo", "is_complex", "is_floating_point", "is_integer"),
    *("is_tensor", "set_printoptions", "to_dlpack", "tolist"),
    *("get_rng_state", "set_rng_state"),
}
# Ops that only a pass makes, or that act on the world outside the program, and where each is tested.
TESTED_ELSEWHERE = {
    "callback": "jit/programs/callbacks.py",
    "columns": "passes/test_sweeps.py",
    **dict.fromkeys(["checkpoint", "opaque"], "ir/test_checkpoints.py"),
    **dict.fromkeys(["item", "read_items", "all_read", "only_at"], "ir/test_list_items.py"),
    "if_present": "jit/programs/absent_gradients.py",
    **dict.fromkeys(["factor_cholesky", "factor_lu", "substitute"], "codegen/test_linalg.py"),
    "first_sorted": "codegen/test_ranking.py",
    "paste": "codegen/test_stencils.py",
    "tiled": "codegen/test_tiling.py",
    "gamma_quantile": "distribution/test_distribution.py",
    "on_host": "ops/test_complex.py",
    **dict.fromkeys(["all_gather", "all_reduce", "barrier", "broadcast_from"], "distributed/test_distributed.py"),
}


def test_every_tensor_function_has_a_row():
    functions = {
        name: vars(module)[name]
        for module in (jg, jg.linalg)
        for name in module.__all__
        if getattr(vars(module).get(name), "__module__", "").startswith("jitgraph._tensor")
        if not name.endswith("_")  # an in-place form follows from its function
    }
    named = {name.split()[0] for name in (*(row.name for row in ROWS), *SAMPLERS)} | NOT_OPS
    covered = {function for name, function in functions.items() if name in named}  # a synonym shares its row
    assert len(functions) > 200
    assert [name for name, function in functions.items() if function not in covered] == []


def test_every_op_is_in_a_row_or_in_its_derivatives():
    load_families()
    seen = set()
    for row in ROWS:
        arrays = row.arrays("float64" if "f" in row.kinds else "int64")
        program, _ = program_of([row], [arrays], 2 if row.name.startswith("F.") else 1, unrelated_symbols)
        seen.update(node.op.name for node in program.walk())
    assert sorted(OPS.keys() - seen - TESTED_ELSEWHERE.keys()) == []
    assert all((Path(__file__).parents[1] / path).exists() for path in TESTED_ELSEWHERE.values())
