"""An op that may raise does so exactly when eager code would."""

import pytest

import jitgraph as jg
from jitgraph.jit._dispatch.inspect import trace_program
from jitgraph.passes.pipeline import optimize

FAILING = {
    "cholesky": (lambda a: jg.linalg.cholesky(a), ValueError),
    "inverse": (lambda a: jg.linalg.inv(a), ValueError),
    "index": (lambda a: a[(a.sum() - 4).astype("int64")], IndexError),
    "division": (lambda a: 1 // a.sum().astype("int64"), ZeroDivisionError),
}


@pytest.mark.parametrize(("fail", "error"), FAILING.values(), ids=FAILING)
@pytest.mark.parametrize("in_branch", [False, True])
def test_an_unused_result_still_raises(fail, error, in_branch):
    @jg.to_static(full_graph=True)
    def function(a):
        if not in_branch or a.sum() > -1:
            fail(a)
        return a + 1

    assert function(jg.eye(4)).sum().item() == 20
    zeros = jg.zeros([4, 4]) - (0.1 if error is IndexError else 0) * jg.eye(4)
    with pytest.raises(error):
        function(zeros + (9 * jg.eye(4) if error is IndexError else 0))


def test_a_failing_constant_raises_only_in_the_branch_taken():
    @jg.to_static(full_graph=True)
    def function(x):
        return jg.linalg.cholesky(-jg.eye(2)) if x.sum() > 0 else x

    assert function(-jg.ones([2, 2])).sum().item() == -4
    with pytest.raises(ValueError, match="positive definite"):
        function(jg.ones([2, 2]))


def test_a_gradient_does_not_factorise_again():
    def function(a):
        for _ in range(jg.to_tensor(3) + a.shape[0] * (a.sum() > 0).astype("int64")):
            a = jg.linalg.cholesky(a @ a.T)
        return a

    a = jg.eye(2)
    a.stop_gradient = False
    program = optimize(trace_program(lambda a: jg.grad(function(a).sum(), a), a).region)
    assert sum(node.op.name == "cholesky" for node in program.walk()) == 1
