"""Objects of other libraries, which callbacks and the compiled code share."""

import bisect
import csv
import heapq
import io
import itertools
import logging
import types
import warnings

import numpy as np
import scipy.optimize
import scipy.sparse
from jit.cases import case, tensor
from jit.steps import changing, run

import jitgraph as paddle


@case
def tensor_attributes_reach_a_callback(jit):
    def f(x):
        y = x * 2
        y.tag = "t"
        return np.vectorize(lambda v: len(getattr(y, "tag", "")) + v)(x.numpy())

    return run(jit(f), 2)


@case
def bound_append_is_the_callback(jit):
    def f(x):
        path = []
        scipy.optimize.minimize(lambda v: ((v - 1) ** 2).sum(), x.numpy(), callback=path.append, method="Powell")
        return len(path) > 0

    return run(jit(f), 2)


@case
def bound_update_of_an_outside_dict_is_the_callback(jit):
    seen = []

    def f(x):
        np.apply_along_axis(seen.append, 0, x.numpy())
        return x * len(seen)

    return run(jit(f), 3)


@case(refused=True)
def foreign_subclass_is_made_inside(jit):
    seen = []

    class Buf(io.StringIO):
        def __init__(self):
            super().__init__()
            seen.append(1)

    def f(x):
        Buf()
        return x * len(seen)

    return run(jit(f), 3)


@case
def dataset_is_made_inside(jit):
    cfg = {"k": 0}

    class D(paddle.io.Dataset):
        def __getitem__(self, i):
            return cfg["k"] + i

    def f(x):
        cfg["k"] += 1
        return x * D()[1]

    return run(jit(f), 3)


@case
def sort_key_changes_between_calls(jit):
    rank = {"a": 1, "b": 2}
    return changing(
        jit(
            lambda x: (
                x + 1,
                heapq.nsmallest(1, "ab", key=rank.get),
                bisect.bisect(["a", "b"], 1.5, key=rank.__getitem__),
                [k for k, _ in itertools.groupby("ab", rank.get)],
            )
        ),
        lambda: rank.update(a=3),
    )


@case(full_graph=False)
def guards_compute_under_errstate(jit):
    def f(x, a):
        try:
            with np.errstate(divide="raise"):
                b = 1 / a
        except FloatingPointError:
            b = a
        return x + paddle.to_tensor(b)

    g = jit(f)
    return [g(tensor([1.0]), np.array([k], "float32")) for k in (1, 2, 3, 0, 4)]


@case(full_graph=False)
def item_divided_under_errstate(jit):
    def f(x):
        try:
            with np.errstate(divide="raise"):
                return np.float64(1) / (x.sum() > 0).astype("float32").item()
        except FloatingPointError:
            return -1.0

    return run(jit(f))


@case
def sparse_matrix_shares_its_data(jit):
    def f(x):
        data = np.ones(3)
        m = scipy.sparse.csr_matrix((data, [0, 1, 2], [0, 1, 2, 3]))
        m.data *= x.sum().item()
        return data

    return run(jit(f), 2)


@case(refused=True)
def named_logger_has_a_filter(jit):
    s, out, log = types.SimpleNamespace(n=0), io.StringIO(), logging.getLogger("jg.named")
    log.propagate = False
    log.handlers[:] = [logging.StreamHandler(out)]
    log.filters[:] = [lambda r: s.n % 2]

    def f(x):
        s.n += 1
        logging.getLogger("jg.named").warning("%d", s.n)
        return x + 1

    return run(jit(f)), out.getvalue()


@case(refused=True)
def adapter_holds_a_dict_that_changes(jit):
    extra, out, log = {"step": 0}, io.StringIO(), logging.Logger("a")
    h = logging.StreamHandler(out)
    h.setFormatter(logging.Formatter("%(step)d"))
    log.addHandler(h)
    ad = logging.LoggerAdapter(log, extra)

    def f(x):
        extra["step"] += 1
        ad.warning("a")
        return x + 1

    return run(jit(f)), out.getvalue()


@case(refused=True)
def table_writer_holds_its_field_names(jit):
    names, out = ["a"], io.StringIO()
    w = csv.DictWriter(out, names)

    def f(x):
        if len(names) < 4:
            names.append(f"k{len(names)}")
        w.writerow({"a": x.argmax().item()})

    run(jit(f))
    return out.getvalue()


@case(refused=True)
def warning_hook_collects(jit):
    seen = []

    def f(x):
        seen.append("step")
        warnings.warn("w", stacklevel=1)
        return x + 1

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda w, *a, **k: str(w) == "w" and seen.append("warned")
        return run(jit(f), 3), seen


@case(refused=True)
def vmap_with_a_print(jit):
    out = io.StringIO()

    def row(v):
        out.write("r")
        return v * 2

    return run(jit(lambda x: paddle.vmap(row)(x)), 2), out.getvalue()


@case
def numpy_warns_of_a_constant_on_every_call(jit):
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = run(jit(lambda x: x + np.nan_to_num(np.mean([]))), 3)
    return results, [str(warning.message) for warning in caught if warning.category is RuntimeWarning]


def masked(x):
    return x + paddle.to_tensor(np.log(np.array([0, 1, 1], "float32"))).exp()


@case
def warning_of_a_constant_names_the_line_and_leaves_others_alone(jit):
    f = jit(masked)
    with warnings.catch_warnings(record=True, action="ignore"):
        f(paddle.ones([3]))
    with warnings.catch_warnings(record=True, action="default") as caught:
        for rank in (1, 2, 3):
            warnings.warn("shown once", stacklevel=1)
            f(paddle.ones([*[1] * rank, 3]))
    return [(str(warning.message), warning.filename, warning.lineno) for warning in caught]


@case(full_graph=False)
def warning_of_a_constant_comes_before_a_handled_fault(jit):
    def f(x):
        y = masked(x)
        try:
            return paddle.linalg.cholesky(paddle.diag(x)).sum() + y
        except ValueError:
            return y

    with warnings.catch_warnings(action="ignore"):
        return run(jit(f), 3)


@case
def outside_array_warns_once_a_call(jit):
    prior = np.array([0, 0.5, 0.5], "float32")
    with warnings.catch_warnings(record=True, action="always") as caught:
        return run(jit(lambda x: x + paddle.to_tensor(np.log(prior)).exp()), 3), len(caught)


@case
def the_length_of_a_loader(jit):
    loader = paddle.io.DataLoader(paddle.io.TensorDataset([paddle.ones([10, 2])]), batch_size=4)
    step = jit(lambda x: x / len(loader))
    first = step(paddle.ones([2]))
    loader.batch_sampler.batch_size = 2
    return first, step(paddle.ones([2]))
