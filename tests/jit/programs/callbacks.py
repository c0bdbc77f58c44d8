"""Python in the middle of a compiled step: each effect happens once, in order, and on the path taken."""

import collections
import contextlib
import csv
import io
import json
import logging
import math
import random
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.special
from jit.cases import array, case, fixed, probe, tensor
from tqdm import tqdm

import jitgraph as paddle

nn, F = paddle.nn, paddle.nn.functional

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)


def over(function, *arrays):
    return [function(tensor(x)) for x in arrays or (POS, NEG, MIX)]


def logger_and_lines(format="%(message)s"):
    logger, lines = logging.Logger("test"), io.StringIO()
    logger.addHandler(handler := logging.StreamHandler(lines))
    handler.setFormatter(logging.Formatter(format))
    return logger, lines


@case
def values_reach_the_caller_as_python_objects(jit):
    def f(x):
        big = paddle.tile(x, [8, 8])
        return x.sum().item(), x.argmax().item(), (x.sum() > 0).item(), x.tolist(), big.tolist(), x.numpy(), x.item(1)

    return over(jit(f))


@case
def values_in_conditions_and_text(jit):
    def f(x):
        top = x.max().item()
        label = f"{top:.2f} of {x.numpy().shape}" + ("!" if top > 0 else "?")
        return x / top if np.all(x.numpy() > 0) else x, label.upper(), round(top, 1)

    return over(jit(f))


@case
def a_log_names_the_users_line(jit):
    logger, lines = logger_and_lines("%(filename)s:%(lineno)d %(funcName)s %(message)s")

    def f(x):
        if x.sum() > 0:
            logger.info("positive %.2f", x.sum().item())
        logger.warning(f"shape {x.shape}")
        return x

    return over(jit(f)), lines.getvalue()


@case
def a_warning_names_the_users_line_and_only_on_its_path(jit):
    def f(x):
        if x.min() < 0:
            warnings.warn("negative", RuntimeWarning, stacklevel=1)
        return x

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        over(jit(f))
    return [(str(w.message), w.category.__name__, w.filename, w.lineno) for w in caught]


@case
def files_are_written_in_order(jit):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")

        def f(x):
            with open(path, "a", newline="") as file:
                csv.writer(file).writerow([round(x.sum().item(), 2), json.dumps({"rows": x.shape[0]})])
                print("done", file=file)
            return x * 2

        return over(jit(f)), path.read_text()


@case
def generators_draw_the_same_numbers(jit):
    rng = np.random.default_rng(0)
    random.seed(1)
    np.random.seed(2)

    def f(x):
        noise = paddle.to_tensor(rng.normal(size=x.shape), "float32")
        x = x + noise if random.random() < 0.5 else x * random.uniform(1, 2)
        return x[np.random.permutation(2)] * int(rng.integers(5))

    return over(jit(f), *[POS] * 6), random.random(), rng.random(), np.random.rand()


@case
def a_draw_is_not_repeated_in_the_backward_pass(jit):
    rng = np.random.default_rng(0)

    def f(x):
        for _ in range(int((x.sum() > 0).item()) + 1):
            x = (x * paddle.to_tensor(rng.uniform(size=3), "float32")).sin()
        return x

    return probe(jit(f), [POS], [NEG], [POS]), rng.random()


@case
def a_clock_is_read_on_every_call(jit):
    stamps = []

    def f(x):
        start = time.perf_counter()
        x = x.sin()
        stamps.append((start, time.perf_counter() - start))
        return x

    return over(jit(f)), len({start for start, _ in stamps}), all(span >= 0 for _, span in stamps)


@case
def a_progress_bar_inside_and_outside(jit):
    outer = tqdm(total=3, file=io.StringIO())

    def f(x):
        for i in tqdm(range(3), file=io.StringIO()):
            x = x * 0.5 + i
        outer.update(1)
        outer.set_postfix(loss=round(x.sum().item()))
        return x

    return over(jit(f)), outer.n, outer.postfix


@case
def scipy_in_the_middle(jit):
    def f(x):
        gram = (x @ x.T + paddle.eye(2)).numpy()
        root = paddle.to_tensor(scipy.linalg.sqrtm(gram).real, "float32")
        area, _ = scipy.integrate.quad(lambda t: math.exp(-t * x_scale), 0, 1)
        return root @ x * area + float(scipy.special.gamma(x.abs().sum().item()))

    x_scale = 2.0
    return probe(jit(f), [POS], [MIX])


@case
def a_closure_over_staged_values_goes_to_a_solver(jit):
    def f(x):
        rate, start = x.abs().mean().item(), x[0].numpy()
        solution = scipy.integrate.solve_ivp(lambda t, y: -rate * y, (0, 1), start)
        return paddle.to_tensor(solution.y[:, -1], "float32")

    return over(jit(f))


@case
def a_py_layer_keeps_arrays_for_its_backward(jit):
    class Gamma(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.at = x.numpy()
            return paddle.to_tensor(scipy.special.gammaln(ctx.at))

        @staticmethod
        def backward(ctx, grad):
            return grad * paddle.to_tensor(scipy.special.digamma(ctx.at))

    def inside(x):
        return paddle.grad(Gamma.apply(x * 2).sum(), x)[0]

    outside, inside = jit(lambda x: Gamma.apply(x * 2).sin()), jit(inside)
    xs = [tensor(POS, grad=True), tensor(-NEG, grad=True)]
    for y in [outside(x) for x in xs]:
        y.sum().backward()
    return [x.grad for x in xs], [inside(x) for x in xs]


@case
def a_result_changes_its_size_and_type(jit):
    logger, lines = logger_and_lines()

    def f(x):
        logger.info("before")
        positive = paddle.to_tensor(x.numpy()[x.numpy() > 0])
        count = max(np.count_nonzero(x.numpy() > 0), 0.5)
        logger.info("after")
        return positive.sum() * count

    return over(jit(f), POS, NEG, MIX, POS), lines.getvalue()


@case
def an_exception_keeps_its_type_and_the_writes_before_it(jit):
    seen, (logger, lines) = [], logger_and_lines()

    def f(x):
        seen.append(x.shape[0])
        logger.info("trying")
        return paddle.to_tensor(np.linalg.cholesky(x.numpy()))

    compiled, results = jit(f), []
    for sign in (1, -1, 1):
        try:
            results.append(compiled(paddle.eye(2) * sign))
        except np.linalg.LinAlgError:
            results.append("failed")
    return results, seen, lines.getvalue()


@case(full_graph=False)
def a_handled_exception_repeats_no_effect(jit):
    rng, tally, (logger, lines) = np.random.default_rng(0), np.zeros(2), logger_and_lines()

    @contextlib.contextmanager
    def announced():
        logger.info("enter")
        yield
        logger.info("leave")

    def f(x):
        noise = rng.uniform(size=2)
        noise *= 2
        tally[0] += 1
        with announced():
            for _ in tqdm(range(2), file=lines, bar_format="bar"):
                logger.info("trip")
        try:
            return paddle.linalg.cholesky(x) + paddle.to_tensor(noise, "float32")
        except Exception:
            return paddle.to_tensor(noise)

    compiled = jit(f)
    return [compiled(paddle.eye(2) * sign) for sign in (1, -1, 1)], tally, lines.getvalue().count("trip"), rng.random()


@case
def a_solver_loop_stops_on_a_numpy_test(jit):
    def f(x):
        residuals = []
        while np.abs(x.numpy()).max() > 0.05:
            x = x * 0.5
            residuals.append(np.linalg.norm(x.numpy()))
        return x, residuals

    return over(jit(f))


@case
def a_replay_buffer_in_numpy(jit):
    buffer, state = np.zeros((4, 3), "float32"), {"next": 0}

    def f(x):
        buffer[state["next"] % 4] = x[0].numpy()
        state["next"] += 1
        return x + paddle.to_tensor(buffer.mean(0))

    return over(jit(f), POS, NEG, MIX, POS, MIX, NEG), buffer


@case
def a_history_is_read_as_it_grows(jit):
    history, counts = [], collections.Counter()

    def f(x):
        history.append(x.sum().item())
        counts[int(x.argmax())] += 1
        return x * float(np.mean(history))

    return over(jit(f), *[POS, NEG, MIX] * 3), history, dict(counts)


@case
def a_list_is_shuffled(jit):
    layers = [fixed(nn.Linear(3, 3), seed) for seed in (0, 5, 9)]
    random.seed(0)

    def f(x):
        order = [0, 1, 2]
        random.shuffle(order)
        for index in order:
            x = layers[index](x)
        return x, order

    return over(jit(f))


@case
def metrics_inside_the_step(jit):
    metrics = (
        paddle.metric.Accuracy(topk=(1, 2)),
        paddle.metric.Precision(),
        paddle.metric.Recall(),
        paddle.metric.Auc(),
    )

    def f(x):
        labels = paddle.to_tensor([[1], [0]])
        metrics[0].update(metrics[0].compute(x, labels))
        for metric in metrics[1:3]:
            metric.update(F.sigmoid(x[:, :1]), labels)
        metrics[3].update(F.softmax(x[:, :2]), labels)
        return metrics[0].accumulate()

    return over(jit(f), *[POS, NEG, MIX] * 2), [metric.accumulate() for metric in metrics]


@case(rtol=1e-6, atol=1e-8)
def lbfgs_inside_the_step(jit):
    results = []
    for search in (None, "strong_wolfe"):
        net = fixed(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to(dtype="float64"))
        optimizer = paddle.optimizer.LBFGS(
            0.5, 4, line_search_fn=search, parameters=net.parameters(), weight_decay=0.01
        )

        def step(x, net=net, optimizer=optimizer):
            def closure():
                optimizer.clear_grad()
                loss = (net(x) - 1).square().mean()
                loss.backward()
                return loss

            return optimizer.step(closure)

        results += over(jit(step), *[POS.astype("float64")] * 3), net.parameters(), optimizer.state["func_evals"]
    return results


@case
def output_is_redirected_inside(jit):
    def f(x):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            print(round(x.sum().item(), 2))
        return out.getvalue()

    return over(jit(f))


@case(full_graph=False)
def a_solver_that_counts_its_calls_in_what_the_step_reads(jit):
    calls = []

    def integrand(t):
        calls.append(t)
        return t

    def f(x):
        scipy.integrate.quad(integrand, 0, x.abs().sum().item())
        return x * len(calls)

    return over(jit(f))


@case(full_graph=False)
def a_random_choice_among_tensors_keeps_its_gradient(jit):
    random.seed(0)
    return probe(jit(lambda x: random.choice([x * 2, x * 3])), [POS], [NEG], [MIX])


@case(full_graph=False)
def layers_behind_a_progress_bar(jit):
    layers = [fixed(nn.Linear(3, 3), seed) for seed in (0, 5)]

    def f(x):
        for layer in tqdm(layers, file=io.StringIO()):
            x = layer(x)
        return x

    return probe(jit(f), [POS], [NEG], params=layers[0].parameters())
