"""A gradient that needs a tensor which was changed in place raises, on exactly the paths where eager code does."""

from jit.cases import case

import jitgraph as paddle


def outcomes(run):
    found = []
    for sign in 1.0, -1.0, 1.0:
        try:
            found.append(run(paddle.to_tensor([sign, 2 * sign], stop_gradient=False)))
        except paddle.jit.CompileError:
            raise
        except RuntimeError as error:
            found.append("modified in place" in str(error))
    return found


def from_outside(step, between=lambda x, y: None):
    def run(leaf):
        x = leaf * 1
        y = step(x)
        between(x, y)
        (y[0] if isinstance(y, list) else y).sum().backward()
        return leaf.grad

    return outcomes(run)


def from_inside(jit, f):
    return outcomes(jit(lambda x: paddle.grad(f(x).sum(), x)[0]))


def trips(x):
    return (x.sum() > 0).astype("int64") * 2 + 1


def straight(x):
    b = x * 1
    a = paddle.sin(b)
    b[0] = 1.0
    return a


def saved_result(x):
    a = paddle.exp(x)
    a[0] = 1.0
    return a


def both_in_a_branch(x):
    return straight(x) if x.sum() > 0 else x * 2


def read_in_a_branch(x):
    b = x * 1
    a = paddle.sin(b) if x.sum() > 0 else x * 2
    b[0] = 1.0
    return a


def written_in_a_branch(x):
    b = x * 1
    a = paddle.sin(b)
    if x.sum() > 0:
        b.zero_()
    return a


def written_where_it_is_not_needed(x):
    b = x * 1
    a = paddle.sin(x * b)
    if x.sum() > 0:
        return a
    b[0] = 1.0
    return x * 2


def read_under_another_name(x):
    b = x * 1
    a = paddle.sin(b if x.sum() > 0 else x * 2)
    b[0] = 1.0
    return a


def written_by_the_next_trip(x):
    h, total = x * 1, x * 0
    for _ in range(trips(x)):
        h[0] = 1.0
        total = total + paddle.sin(h)
    return total


def written_after_the_loop(x):
    h = x * 1
    for _ in range(trips(x) - 1):
        h = paddle.exp(h * 0.1)
    h[0] = 1.0
    return h


def exclusive_sides(x):
    b = x * 1
    if x.sum() > 0:
        a = paddle.sin(b)
    else:
        b[0] = 1.0
        a = b * 2
    return a + paddle.cos(b)


def filled_buffer(x):
    rows, h = paddle.zeros([3, 2]), x
    for t in range(trips(x)):
        h = paddle.sin(h)
        rows[t] = h
    return rows * rows


def read_only_for_a_measure(x):
    h, size = x * 1, paddle.zeros([])
    for _ in range(trips(x)):
        size = size + (h * h).sum()
        h.scale_(0.5)
    return h if size > 0 else -h


def written_before_each_read(x):
    h = x
    for t in range(trips(x)):
        y = h * 2
        if t > 0:
            y[0] = 1.0
        h = paddle.sin(y)
    return h


SURE = [straight, saved_result]
BY_PATH = [
    both_in_a_branch,
    read_in_a_branch,
    written_in_a_branch,
    written_where_it_is_not_needed,
    read_under_another_name,
    written_by_the_next_trip,
    written_after_the_loop,
]
NEVER = [exclusive_sides, filled_buffer, read_only_for_a_measure, written_before_each_read]


@case
def the_caller_takes_the_gradient(jit):
    return {f.__name__: from_outside(jit(f)) for f in SURE + BY_PATH + NEVER}


@case
def the_path_does_not_matter_to_an_inner_gradient(jit):
    return {f.__name__: from_inside(jit, f) for f in SURE + NEVER}


def refused_inside(f):
    return case(lambda jit: from_inside(jit, f), refused=True)


inner_gradient_both_in_a_branch = refused_inside(both_in_a_branch)
inner_gradient_read_in_a_branch = refused_inside(read_in_a_branch)
inner_gradient_written_in_a_branch = refused_inside(written_in_a_branch)
inner_gradient_written_where_it_is_not_needed = refused_inside(written_where_it_is_not_needed)
inner_gradient_read_under_another_name = refused_inside(read_under_another_name)
inner_gradient_written_by_the_next_trip = refused_inside(written_by_the_next_trip)
inner_gradient_written_after_the_loop = refused_inside(written_after_the_loop)


@case(refused=True)
def an_earlier_trip_has_written_what_an_inner_gradient_needs(jit):
    def f(x):
        b, total = x * 1, x * 0
        a = paddle.sin(b)
        for _ in range(trips(x)):
            total = total + paddle.grad(a.sum(), x, retain_graph=True)[0]
            b[0] = 1.0
        return total

    return outcomes(jit(f))


@case
def one_side_writes_and_the_other_takes_the_gradient(jit):
    def f(x):
        b = x * 1
        a = paddle.sin(b)
        if x.sum() > 0:
            b[0] = 1.0
            return b.detach()
        return paddle.grad(a.sum(), x)[0]

    return outcomes(jit(f))


@case
def the_function_and_its_caller_write_to_an_input_on_different_paths(jit):
    def f(x):
        if x.sum() > 0:
            return paddle.sin(x)
        x[0] = 1.0
        return x * 2

    return from_outside(jit(f), lambda x, y: x.scale_(2.0))


@case
def the_caller_writes_to_a_result_that_one_side_needs(jit):
    step = jit(lambda x: paddle.exp(x) if x.sum() > 0 else x * 2)
    return from_outside(step, lambda x, y: y.scale_(2.0))


@case
def the_caller_writes_to_an_input_that_a_branch_hands_on(jit):
    step = jit(lambda x: paddle.sin(x if x.sum() > 0 else x * 2))
    return from_outside(step, lambda x, y: x.scale_(2.0))


@case
def the_caller_writes_to_an_item_that_a_loop_appended(jit):
    def f(x):
        return [paddle.exp(x * t) for t in range(trips(x))]

    step = jit(f)
    return [from_outside(step, lambda x, y, at=at: y[at].scale_(2.0)) for at in (0, -1)]


@case
def a_gradient_from_a_branch_is_differentiated_after_a_write(jit):
    def f(x):
        b = x * 1
        a = paddle.sin(b) if x.sum() > 0 else b * 2 + x * x
        (slope,) = paddle.grad(a.sum(), x, create_graph=True)
        b[0] = 1.0
        return slope

    return from_outside(jit(f))


@case
def the_write_is_under_vmap(jit):
    def each(f):
        return from_outside(jit(lambda x: paddle.vmap(f)(paddle.stack([x, x * 2]))))

    return [each(f) for f in (straight, both_in_a_branch, exclusive_sides)]


@case
def the_caller_writes_to_a_result_and_drops_it(jit):
    def f(x):
        e = paddle.exp(x)
        return e * 2, e

    step = jit(f)

    def run(leaf):
        a, e = step(leaf * 1)
        e.scale_(2.0)
        del e
        a.sum().backward()
        return leaf.grad

    return outcomes(run)


@case
def the_caller_writes_to_a_result_without_a_gradient(jit):
    def f(x):
        s = x.detach() * 3
        return [x * s if x.sum() > 0 else x * 2, s]

    return from_outside(jit(f), lambda x, y: y[1].scale_(2.0))


@case
def the_next_call_writes_to_a_buffer(jit):
    m = paddle.ones([2])

    def f(x):
        if x.sum() > 0:
            m.add_(paddle.ones([2]))
        return x * m

    step = jit(f)
    return [from_outside(step, lambda x, y, s=s: step(x * s)) for s in (1, -1)]


@case
def a_call_that_does_not_write_comes_before_one_that_does(jit):
    m = paddle.ones([2])

    def f(x):
        if x.sum() > 0:
            m.add_(paddle.ones([2]))
        return x + 1

    step = jit(f)

    def run(leaf):
        y = leaf * m
        step(paddle.to_tensor([-1.0, -1.0]))
        step(leaf.detach())
        y.sum().backward()
        return leaf.grad

    return outcomes(run)


@case
def the_path_that_reads_a_tensor_replaces_it_before_the_write(jit):
    def f(x):
        h, total = x * 1, x * 0
        for _ in range(trips(x)):
            h[0] = 0.5
            total = total + paddle.sin(h)
            h = h * 2
        return total

    def g(x):
        b = x * 1
        if x.sum() > 0:
            a = paddle.sin(b)
            b = b * 2
        else:
            a = b * 3
        b[0] = 1.0
        return a + b

    return from_inside(jit, f), from_inside(jit, g)


@case
def a_loop_reads_what_it_carries_and_its_result_is_written(jit):
    def f(x):
        h = x * 1
        for _ in range(trips(x) - 1):
            h = paddle.sin(h)
        h[0] = 1.0
        return h

    return from_inside(jit, f)


@case
def the_caller_writes_to_a_result_before_a_gradient_for_another(jit):
    step = jit(lambda x: (u := x * 2, e := paddle.exp(u), e * 2))

    def run(leaf):
        u, e, last = step(leaf)
        e.scale_(2.0)
        return paddle.grad(last.sum(), [leaf, u], create_graph=True)

    return outcomes(run)


@case
def the_caller_writes_to_an_input_between_two_gradients(jit):
    def run(step, leaf):
        x = leaf * 1
        (slope,) = paddle.grad(step(x).sum(), leaf, create_graph=True)
        x[0] = 1.0
        slope.sum().backward()
        return leaf.grad

    steps = jit(lambda x: paddle.sin(x)), jit(lambda x: paddle.sin(x) if x.sum() > 0 else (x * 2).exp())
    return [outcomes(lambda leaf, step=step: run(step, leaf)) for step in steps]
