"""The text of errors and warnings, and what a fallback does."""

import importlib.util
import linecache
import queue
import random
import traceback
import warnings

import pytest
from comparing import assert_same
from jit.cases import array, fixed, tensor

import jitgraph
from jitgraph import nn, to_static
from jitgraph.jit import CompileError, FallbackWarning, stats
from jitgraph.jit._trace import state

X = array(2, 3)


def needs_python(x):
    return x * eval("2")


def test_full_graph_names_the_line_and_the_reason():
    with pytest.raises(CompileError) as caught:
        to_static(needs_python, full_graph=True)(tensor(X))
    line = needs_python.__code__.co_firstlineno + 1
    assert str(caught.value).splitlines() == [
        "`eval` cannot run in the middle of a compiled program.",
        f'  {__file__}:{line} in needs_python:  return x * eval("2")',
        "Pass full_graph=False to run this statement eagerly.",
    ]


def test_a_fallback_warns_once_runs_effects_once_and_compiles_the_other_statements():
    log, net, scales = [], fixed(nn.Sequential(nn.Linear(3, 3), nn.Tanh())), (2.0 for _ in range(4))

    def f(x):
        log.append("before")
        h = net(x) * 2
        scale = next(scales)
        return (h * h).sum() * scale

    g, before = to_static(f), stats()
    with pytest.warns(FallbackWarning) as caught:
        results = [g(tensor(X)) for _ in range(3)]
    after = stats()
    assert log == ["before"] * 3
    assert_same(results, [f(tensor(X))] * 3)
    assert len(caught) == 1 and "generator" in str(caught[0].message)
    assert (caught[0].filename, caught[0].lineno) == (__file__, f.__code__.co_firstlineno + 3)
    assert (after.fallbacks - before.fallbacks, after.compiles - before.compiles) == (3, 2)
    assert after.native_calls - before.native_calls == 6


def test_a_fallback_inside_a_loop_compiles_the_rest_of_its_body():
    scales = (0.5 for _ in range(100))

    def f(x):
        for _ in range(3):
            x = x.sin() + 1
            scale = next(scales)
            if x.sum() < 0:
                break
            x = x.cos() * scale
        return x.exp()

    g, before = to_static(f), stats()
    with pytest.warns(FallbackWarning):
        assert_same(g(tensor(X)), f(tensor(X)))
    assert (stats().compiles - before.compiles, stats().native_calls - before.native_calls) == (3, 7)


def test_an_impure_call_is_never_frozen():
    f = to_static(lambda x: x * random.random(), full_graph=True)
    assert len({float(f(tensor(1.0))) for _ in range(3)}) == 3


def test_a_bare_except_does_not_hide_a_refusal():
    def f(x):
        try:
            return x * eval("2")
        except:  # noqa: E722
            return x

    with pytest.raises(CompileError, match="eval"):
        to_static(f, full_graph=True)(tensor(X))


def mismatch(x, weight):
    if x.ndim == 2:
        return x @ weight


@pytest.mark.parametrize("full_graph", [True, False])
def test_an_error_keeps_its_type_and_shows_only_the_users_frames(full_graph, monkeypatch):
    with pytest.raises(ValueError) as eager:
        mismatch(tensor(X), tensor(X))
    with pytest.raises(type(eager.value)) as caught:
        to_static(mismatch, full_graph=full_graph)(tensor(X), tensor(X))
    text = "".join(traceback.format_exception(caught.value))
    assert len(text.splitlines()) < 20
    assert "return x @ weight" in text and "x: float32[2, 3], weight: float32[2, 3]" in text
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["mismatch"]

    monkeypatch.setenv("JITGRAPH_DEBUG", "1")
    with pytest.raises(ValueError) as caught:
        to_static(mismatch, full_graph=full_graph)(tensor(X), tensor(X))
    assert len(traceback.extract_tb(caught.tb)) > 4


def test_a_failed_assert_names_its_line():
    def f(x):
        assert x.min() > 0, "needs positive input"

    with pytest.raises(AssertionError, match="needs positive input") as caught:
        to_static(f, full_graph=True)(tensor(X - 2))
    assert f"{__file__}:{f.__code__.co_firstlineno + 1}" in "".join(traceback.format_exception(caught.value))


def test_recursion_on_a_tensor_is_refused():
    def halve(x):
        return x if x.max() < 1 else halve(x / 2)

    with pytest.raises(CompileError, match="nested"):
        to_static(halve, full_graph=True)(tensor(X))


def test_a_huge_unrolled_program_is_refused(monkeypatch):
    monkeypatch.setattr(state, "MAX_NODES", 500)

    def f(x):
        for scale in [0.5] * 1000:
            x = x * scale
        return x

    with pytest.raises(CompileError, match="more than 500 operations"):
        to_static(f, full_graph=True)(tensor(X))


def test_a_function_from_a_notebook_cell(monkeypatch):
    # IPython keeps each cell in linecache, under a name that is no file.
    cell = "import math\ndef f(x):\n    if x.sum() > 0:\n        return x * math.sqrt(4)\n    return -x\n"
    monkeypatch.setitem(linecache.cache, "<ipython-input-1-0>", (len(cell), None, cell.splitlines(True), "<cell>"))
    scope = {"__name__": "__main__", "math": __import__("math")}
    exec(compile("\n" + cell.partition("\n")[2], "<ipython-input-1-0>", "exec"), scope)
    f = to_static(scope["f"], full_graph=True)
    assert [float(f(tensor(value))) for value in (1.0, -3.0)] == [2.0, 3.0]


def test_an_edited_file_is_not_mistaken_for_the_loaded_code(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x + 2\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def f(x):\n    return x - 2\n")
    with pytest.warns(FallbackWarning, match="has changed since it was imported"):
        assert float(to_static(module.f)(tensor(1.0))) == 3.0


def test_two_lambdas_on_one_line():
    double, square = to_static(lambda x: x * 2, full_graph=True), to_static(lambda x: x * x, full_graph=True)
    assert (float(double(tensor(3.0))), float(square(tensor(3.0)))) == (6.0, 9.0)


def test_code_shows_the_rewrite():
    assert "_jg.if_(" in to_static(mismatch).code


@pytest.mark.parametrize(
    "arguments, error",
    [((3,), TypeError), ((mismatch, "spec"), TypeError), ((mismatch, None, None, "gpu"), ValueError)],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error, match="to_static"):
        to_static(*arguments)


def test_not_to_static():
    marked = jitgraph.jit.not_to_static(lambda x: x.item())
    with warnings.catch_warnings(action="error"):
        assert to_static(marked, full_graph=True)(tensor(2.0)) == 2.0


def test_a_gradient_between_the_items_of_a_recurrence():
    @jitgraph.to_static(full_graph=True)
    def states(x, n):
        seen = []
        for _ in range(n):
            x = jitgraph.sin(x)
            seen.append(x)
        return seen

    first, _, last = states(jitgraph.to_tensor([0.5], stop_gradient=False), jitgraph.to_tensor(3))
    assert jitgraph.grad(first + 3 * last, last)[0].tolist() == [3]
    assert jitgraph.allclose(jitgraph.grad(first + last, first)[0], 1 + first.cos() * first.sin().cos())


def test_changing_the_base_of_a_view_that_a_branch_made_is_an_error():
    @to_static(full_graph=True)
    def cut(x):
        whole = x
        part = x[:2]
        if x.sum() > 0:
            whole = x * 2
            part = whole[1:]
        return whole, part

    whole, part = cut(jitgraph.ones([3]))
    assert part.tolist() == [2, 2]
    whole.zero_()
    with pytest.raises(CompileError, match="or its base, was changed in place"):
        part.tolist()


@pytest.mark.parametrize("is_data", [True, False])
def test_a_refusal_by_a_pass_names_the_line_and_falls_back(monkeypatch, is_data):
    def refuse(*arguments):
        raise jitgraph.jit.CompileError("no derivative")

    def double(x):
        return x * 2

    monkeypatch.setattr("jitgraph.jit._dispatch.program._compile", refuse)
    with pytest.raises(jitgraph.jit.CompileError, match=r"(?s)no derivative.*test_errors\.py:\d+"):
        jitgraph.to_static(double, full_graph=True)(jitgraph.to_tensor([1.0], stop_gradient=is_data))
    compiled, x = jitgraph.to_static(double, full_graph=False), jitgraph.to_tensor([1.0], stop_gradient=is_data)
    with pytest.warns(jitgraph.jit.FallbackWarning, match="no derivative"):
        assert compiled(x).item() == 2
    attempts = []
    monkeypatch.setattr("jitgraph.jit._dispatch.program._compile", lambda *arguments: attempts.append(1) or refuse())
    assert compiled(x).item() == 2 and not attempts


def test_backward_raises_if_the_caller_has_changed_a_view_that_is_on_ctx():
    class Scale(jitgraph.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.first = scale[0]
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.first, None

    scale = tensor(X)
    y = to_static(lambda x, scale: Scale.apply(x, scale), full_graph=True)(tensor(X, grad=True), scale)
    scale.zero_()
    with pytest.raises(CompileError, match=r"attribute of `ctx`.*\n.*test_errors\.py"):
        y.sum().backward()


def test_a_write_to_the_base_of_a_view_that_a_loop_queued_is_reported():
    waiting = queue.SimpleQueue()

    @jitgraph.to_static(full_graph=True)
    def f(x):
        while x.sum() < 3:
            x = x * 2
            waiting.put(x.detach())
        return x

    f(jitgraph.ones([2])).add_(jitgraph.ones([2]))
    with pytest.raises(CompileError, match="changed in place"):
        waiting.get().numpy()


def test_a_write_to_a_listed_tensor_that_is_on_a_ctx_is_reported():
    class Exp(jitgraph.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.y = x.exp()
            return ctx.y

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.y

    f = jitgraph.to_static(lambda x, n: [Exp.apply(x * t) for t in range(n)], full_graph=True)
    ys = f(jitgraph.ones([2]).requires_grad_(), jitgraph.to_tensor(3))
    loss = sum(ys).sum()
    ys[1].set_value(jitgraph.ones([2]))
    with pytest.raises(CompileError, match="attribute of `ctx`"):
        loss.backward()
