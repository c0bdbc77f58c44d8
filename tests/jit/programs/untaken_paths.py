"""A path that is not taken leaves nothing behind, and one that raises gives the whole error."""

from jit.cases import array, case, tensor

import jitgraph as paddle


def sample(seed, grad=False):
    return tensor(array(3, seed=seed, low=0.1) * (-1) ** seed, grad=grad)


def tried(step, x):
    try:
        return step(x)
    except ValueError as error:
        return str(error)


def guarded(step):
    return [tried(step, sample(seed)) for seed in range(4)]


@case
def inplace_then_raise_and_backward(jit):
    def f(x):
        y = x * 2
        z = y.sin()
        if x.sum() < 0:
            y.add_(x)
            raise ValueError("bad")
        return paddle.grad(z.sum(), x)[0]

    g = jit(f)
    return [tried(g, sample(i, grad=True)) for i in range(3)]


@case
def key_order_outside_changes(jit):
    def f(x, log):
        if x.sum() > 0:
            log["a"] = x
            log["b"] = x * 2
        else:
            log["b"] = x
            log["a"] = x * 2

    g, out = jit(f), []
    for i, log in enumerate(({"a": sample(0), "b": sample(0)}, {"a": sample(0), "b": sample(0)}, {}, {"b": sample(0)})):
        g(sample(i + 1), log)
        out.append(list(log))
    return out


@case(full_graph=False)
def error_with_fields(jit):
    def f(x):
        if x.sum() < 0:
            raise ImportError("no kernel", name="fast")
        return x

    g, out = jit(f), []
    for i in range(3):
        try:
            g(sample(i))
        except ImportError as e:
            out.append((e.name, e.msg))
    return out


@case
def note_is_added(jit):
    def f(x):
        try:
            raise ValueError("a")
        except ValueError as error:
            error.add_note("first")
            return x * 2, error.__notes__

    return jit(f)(sample(0))


@case(refused=True)
def error_annotated_in_branch(jit):
    def f(x):
        e = ValueError("a")
        e.code = 1
        if x.sum() < 0:
            e.code = 2
            e.add_note("neg")
        return x * e.code, getattr(e, "__notes__", None)

    return guarded(jit(f))


@case
def the_caller_writes_to_an_input_that_only_one_side_needs(jit):
    step, found = jit(lambda w, x: (w * x).sum() if x.sum() > 0 else w.sum() + x.sum()), []
    for seed in 0, 1:
        w, x = sample(2, True), sample(seed)
        loss = step(w, x)
        x.scale_(2.0)
        try:
            loss.backward()
        except RuntimeError as error:
            found.append("modified in place" in str(error))
        found.append(w.grad)
    return found


@case
def an_inner_gradient_has_no_rule_on_the_side_not_taken(jit):
    def f(a):
        y = paddle.linalg.qr(a, mode="complete")[0].sum() if a.sum() < 0 else (a * a).sum()
        return paddle.grad(y, a)[0]

    step = jit(f)
    return [tried(step, tensor(array(3, 2, low=0.1) * sign, grad=True)) for sign in (1, -1, 1)]
