"""Faults and effects, which must happen once on every call."""

import contextlib
import io
import logging
import warnings

import numpy as np
from jit.cases import array, case, fixed, tensor
from jit.steps import compiles

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

X = array(2, 3, seed=1)
Y = array(2, 3, seed=2)
POSITIVE = np.abs(X) + 0.5


# Faults and exits


@case(full_graph=False)
def cholesky_as_a_test_raises_although_unused(jit):
    def f(a):
        try:
            paddle.linalg.cholesky(a)
        except Exception:
            return a + 2 * paddle.eye(2)
        return a * 1

    compiled = jit(f)
    return compiled(paddle.eye(2)), compiled(-paddle.eye(2))


@case
def exit_in_a_branch_not_taken_does_not_happen(jit):
    def f(x):
        if paddle.isnan(x).any():
            raise SystemExit("diverged")
        return x * 2

    try:
        return jit(f)(tensor(X))
    except SystemExit:
        return "exited"


# Python that runs in the backward pass


@case
def each_call_has_its_own_py_layer_context(jit):
    class Chain(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.factors = [2.0, 3.0]
            return x * 6

        @staticmethod
        def backward(ctx, grad):
            while ctx.factors:
                grad = grad * ctx.factors.pop()
            return grad

    def f(x):
        return Chain.apply(x).sum()

    compiled, inputs = jit(f), [tensor(X, grad=True), tensor(Y, grad=True)]
    for x in inputs:
        compiled(x).backward()
    return [x.grad for x in inputs]


# Effects


@case
def warning_is_given_on_every_call(jit):
    def f(x):
        warnings.warn("use the new loss", stacklevel=1)
        return x * 2

    compiled = jit(f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [compiled(tensor(X)) for _ in range(3)]
    return results, sum(str(w.message) == "use the new loss" for w in caught)


@case(full_graph=False)
def call_that_handles_a_fault_prints_once(jit):
    def f(a):
        print("factorising")
        try:
            return paddle.linalg.cholesky(a)
        except Exception:
            return a * 0

    compiled = jit(f)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        results = compiled(paddle.eye(2)), compiled(-paddle.eye(2))
    return results, out.getvalue()


@case(refused=True)
def abandoned_generator_runs_its_finally(jit):
    closed = []

    def candidates(x):
        try:
            yield x
            yield x * 2
        finally:
            closed.append(True)

    def f(x):
        for candidate in candidates(x):
            return candidate + 1

    compiled = jit(f)
    return compiled(tensor(X)), compiled(tensor(Y)), closed


@case
def raise_in_a_branch_keeps_its_cause(jit):
    def f(x):
        if x.sum() > 0:
            raise ValueError("bad batch") from KeyError("label")
        return x * 2

    compiled = jit(f)
    fine = compiled(tensor(-POSITIVE))
    try:
        compiled(tensor(POSITIVE))
    except ValueError as error:
        return fine, type(error.__cause__).__name__


# Python in the middle of a compiled step


@case
def step_that_logs_and_samples_with_numpy(jit):
    net, rng, lines = fixed(nn.Linear(3, 1)), np.random.RandomState(0), io.StringIO()
    sgd, logger = paddle.optimizer.SGD(0.1, parameters=net.parameters()), logging.Logger("steps")
    logger.addHandler(logging.StreamHandler(lines))

    def step():
        x = paddle.to_tensor(rng.uniform(size=(4, 3)).astype("float32"))
        loss = net(x).square().mean()
        loss.backward()
        sgd.step()
        sgd.clear_grad()
        logger.info("loss %.3f", loss.item())
        return loss

    compiled = jit(step)
    return [compiled() for _ in range(6)], lines.getvalue(), compiles(compiled) <= 3


@case
def accuracy_through_numpy_inside_the_step(jit):
    net, hits = fixed(nn.Linear(3, 3)), []

    def step(x, labels):
        logits = net(x)
        hits.append(float(np.mean(logits.numpy().argmax(1) == labels.numpy())))
        return F.cross_entropy(logits, labels)

    compiled = jit(step)
    return [compiled(tensor(array(5, 3, seed=seed)), tensor([0, 1, 2, 0, 1])) for seed in range(5)], hits


@case
def py_layer_that_calls_numpy(jit):
    class Smooth(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return paddle.to_tensor(np.convolve(x.numpy(), [0.25, 0.5, 0.25], "same").astype("float32"))

        @staticmethod
        def backward(ctx, grad):
            return paddle.to_tensor(np.convolve(grad.numpy(), [0.25, 0.5, 0.25], "same").astype("float32"))

    def f(x):
        return paddle.grad(Smooth.apply(x.sin()).square().sum(), x)[0]

    compiled = jit(f)
    return [compiled(tensor(array(6, seed=seed), grad=True)) for seed in range(4)]
