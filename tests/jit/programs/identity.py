"""Which object comes out of a branch or loop, with its class and its attributes."""

import copy
import enum
import types

from jit.cases import array, case, tensor
from jit.steps import run, trainee, two_layers

import jitgraph as paddle
from jitgraph import nn


@case(refused=True)
def chosen_parameter_class(jit):
    a, b = two_layers()

    def f(x):
        w = a.weight if x.sum() > 0 else b.weight
        return isinstance(w, type(a.weight)), x @ w

    return run(jit(f))


@case(refused=True)
def chosen_parameter_name(jit):
    a, b = two_layers()
    a.weight.name, b.weight.name = "a", "b"
    return run(jit(lambda x: (a.weight if x.sum() > 0 else b.weight).name))


@case(refused=True)
def chosen_tensor_attribute(jit):
    a, b = paddle.ones([3]), paddle.zeros([3])
    a.scale_by = 2.0
    return run(jit(lambda x: x * getattr(a if x.sum() > 0 else b, "scale_by", 1.0)))


@case
def own_attribute_through_a_branch(jit):
    def f(x):
        if x.sum() > 0:
            y = x * 2
            y.tag = "up"
        else:
            y = x * 3
            y.tag = "down"
        return y

    return [getattr(y, "tag", None) for y in run(jit(f))]


@case(refused=True)
def attribute_through_a_loop(jit):
    def f(x):
        y = x + 0
        y.tag = 3.0
        while y.abs().max() > 2:
            y = y / 2
        return x * getattr(y, "tag", 1.0)

    return run(jit(f))


@case(refused=True)
def attribute_set_on_a_chosen_tensor(jit):
    a, b = paddle.ones([3]), paddle.zeros([3])

    def f(x):
        (a if x.sum() > 0 else b).seen = True

    run(jit(f), 1)
    return hasattr(a, "seen"), hasattr(b, "seen")


@case
def frozen_copy_in_a_branch(jit):
    a, _ = two_layers()
    a.weight.stop_gradient = True
    return [type(y).__name__ for y in run(jit(lambda x: copy.deepcopy(a.weight) if x.sum() > 0 else None))]


@case
def one_tensor_twice_in_a_list(jit):
    def f(x):
        if x.sum() > 0:
            t = x * 2
            r = [t, t]
        else:
            r = [x * 3, x * 4]
        return r

    out = run(jit(f))
    [r[0].add_(paddle.ones([3])) for r in out]
    return out


@case
def one_tensor_in_a_list_and_a_variable(jit):
    s = types.SimpleNamespace(h=[], last=None)

    def f(x):
        if x.sum() > 0:
            s.last = x * 2
            s.h.append(s.last)

    run(jit(f), 3)
    return s.h[-1] is s.last


@case
def one_list_twice(jit):
    def f(x):
        if x.sum() > 0:
            t = [x]
            r = (t, t)
        else:
            r = ([x], [-x])
        return r

    return [a is b for a, b in run(jit(f))]


@case
def loop_last_is_in_history(jit):
    def f(x):
        h = []
        while x.abs().max() > 0.05:
            x = x / 2
            h.append(x)
        return x, h

    x, h = run(jit(f), 1)[0]
    x.zero_()
    return h


@case
def tied_copy(jit):
    a, b = two_layers()
    b.weight = a.weight
    net = nn.Sequential(a, b)
    s = {}

    def f(x):
        if x.sum() > 0:
            s["w"] = copy.deepcopy(net.state_dict())

    run(jit(f), 3)
    return s["w"]["0.weight"] is s["w"]["1.weight"], s["w"]


@case
def copies_are_trained(jit):
    a, b = two_layers()

    def f(x):
        w = copy.deepcopy(a.weight) if x.sum() > 0 else copy.deepcopy(b.weight)
        (x @ w).square().sum().backward()
        return w.grad, w.trainable, w.optimize_attr

    return run(jit(f)), a.weight.grad


@case
def tagged_zero_trips(jit):
    def f(x):
        y = x + 0
        y.tag = 3
        while y.sum() > 0.5:
            y = y / 2
        return y

    return [getattr(y, "tag", 0) for y in run(jit(f))]


@case
def state_from_a_parameter(jit):
    class M(nn.Layer):
        def __init__(s):
            super().__init__()
            s.h0 = s.create_parameter([3], default_initializer=nn.initializer.Constant(0.3))

        def forward(s, x):
            h = s.h0
            for _ in range(x.argmax() + 1):
                h = (h + x).tanh()
            s.last = h
            return h

    m = M()
    return run(jit(m)), m.last


@case
def view_of_a_tagged_tensor(jit):
    def f(x):
        if x.sum() > 0:
            y = x[:2]
            y.k = 1
        else:
            y = x[1:]
            y.k = 2
        return y

    return [y.k for y in run(jit(f))]


@case
def outside_list_is_kept(jit):
    s = types.SimpleNamespace(h=[1.0])
    first = s.h

    def f(x):
        if x.sum() < 0:
            s.h = [2.0]

    g = jit(f)
    run(g, 1)
    s.h.append(5.0)
    return s.h is first, first


@case
def outside_dict_is_chosen(jit):
    a, b = {"k": 1.0}, {"k": 2.0}
    return [r is a for r in run(jit(lambda x: a if x.sum() > 0 else b))]


@case
def own_list_is_chosen(jit):
    def f(x):
        items = [x]
        return items, items if x.sum() > 0 else [-x]

    return [(a is b, a, b) for a, b in run(jit(f))]


@case
def own_object_is_chosen(jit):
    def f(x):
        o = types.SimpleNamespace(v=x)
        p = o
        while p.v.sum() > 0.5:
            p = types.SimpleNamespace(v=p.v / 2)
        return o, p

    return [(a is b, a.v, b.v) for a, b in run(jit(f))]


@case
def rows_of_lists_are_distinct(jit):
    def f(x):
        rows = []
        last = None
        same = [0]
        for i in range(x.argmax() + 2):
            first, *rest = x * i
            last = [x * i, rest, same, x.shape]
            rows.append(last)
        return rows, last, same

    return [
        (r, [a is last for a in r], [a[2] is same for a in r], r[0][1] is r[1][1], r[0][3] is r[1][3])
        for r, last, same in run(jit(f))
    ]


@case
def nested_loops_keep_rows_apart(jit):
    def f(x):
        rows = []
        y = x
        for i in range(x.argmax() + 2):
            shared = [x * i]
            for j in range(x.argmin() + 2):
                y = y * 0.5 + j
                if y.sum() > 1:
                    rows.append((y, shared))
        return rows, y

    return [(r, [a[0] is y for a in r], [a[1] is r[0][1] for a in r]) for r, y in run(jit(f))]


@case
def inner_choice_of_a_new_tensor(jit):
    def f(x):
        out = []
        for i in range(x.argmax() + 2):
            t = x * i
            u = t if t.sum() > 0.5 else t + 1
            out.append((t, u))
        return out

    return [[(a is b, a, b) for a, b in r] for r in run(jit(f))]


@case
def last_state_has_the_gradient(jit):
    def f(x):
        h, hs = x, []
        while h.abs().max() > 0.1:
            h = h.tanh() / 2
            hs.append(h)
        return h, hs

    x = tensor(array(3), grad=True)
    h, hs = jit(f)(x)
    return h is hs[-1], paddle.grad((hs[-1] * 2 + hs[0]).sum(), [h, x, hs[0]])


@case
def same_item_twice_in_a_trip(jit):
    def f(x):
        hs = []
        while x.abs().max() > 0.1:
            x = x / 2
            hs.append(x)
            hs.append(x)
        return hs

    return [r[0] is r[1] for r in run(jit(f))]


@case
def subclass_made_inside_keeps_its_operator(jit):
    class Doubling(paddle.Tensor):
        def __mul__(self, other):
            return paddle.multiply(self, other) * 2

    return run(jit(lambda x: Doubling(x) * x))


class Label(enum.Enum):
    CAT, DOG, EEL = range(3)


@case
def enum_member_of_a_prediction(jit):
    return run(jit(lambda x: Label(x.argmax().item())), 6)


@case(refused=True)
def tally_with_gradients(jit):
    d = {}
    net, _ = trainee()

    def f(x):
        if x.sum() > 0:
            d["a"] = net(x)
            d["b"] = x
        else:
            d["b"] = net(x)
            d["a"] = x
        return paddle.concat(list(d.values()))

    return run(jit(f)), list(d)


@case
def swap_two_lists(jit):
    s = types.SimpleNamespace(a=[1.0], b=[2.0])
    a = s.a

    def f(x):
        if x.sum() > 0:
            s.a, s.b = s.b, s.a

    g = jit(f)
    r = []
    for i in range(5):
        g(paddle.ones([1]) * (-1) ** (i // 2))
        r.append((s.a is a, s.b is a, s.a[0]))
    return r


@case
def swap_in_a_loop(jit):
    def f(x):
        a, b = [x], [-x]
        first = a
        for _ in range(x.argmax() + 1):
            a, b = b, a
        return a, b, first

    return [(a is c, b is c, a, b) for a, b, c in run(jit(f), 7)]


@case
def best_dict_is_in_the_list(jit):
    def f(x):
        best, all_ = None, []
        for i in range(x.argmax() + 3):
            c = {"v": (x * i).sin().sum(), "i": i}
            all_.append(c)
            if best is None or c["v"] > best["v"]:
                best = c
        return best, all_

    return [([a is b for a in r], b, r) for b, r in run(jit(f), 7)]


@case
def two_outside_lists_become_one(jit):
    g = jit(lambda x, a, b: (a if x.sum() > 0 else [x], b if x.sum() > 0 else [x]))
    one = [paddle.ones([3])]
    x = paddle.ones([3])
    return [
        (p is q, p is one) for p, q in (g(x, one, list(one)), g(x, one, one), g(-x, one, one), g(x, one, list(one)))
    ]


@case
def old_tensor_tagged_in_a_branch(jit):
    def f(x):
        y = x * 2
        if x.sum() > 0:
            y.tag = 1
        return y

    return [getattr(y, "tag", 0) for y in run(jit(f))]


@case
def name_is_printed_in_a_loop(jit):
    def f(x):
        while x.abs().max() > 0.2:
            x = x / 2
            len(x.name)
        return x

    return run(jit(f))


@case
def record_attribute_on_some_paths(jit):
    def f(x):
        o = types.SimpleNamespace(a=x)
        d = {}
        if x.sum() > 0:
            o.b = 1
            d["k"] = 2
        return o, d

    return [(hasattr(o, "b"), d) for o, d in run(jit(f))]


@case
def a_new_tuple_is_not_the_one_that_it_equals(jit):
    state = (paddle.ones([2]), paddle.zeros([2]))
    step = jit(lambda x, state: state if x.sum() > 0 else (state[0], state[1]))
    return [step(paddle.full([2], sign), state) is state for sign in (1.0, -1.0, 1.0)]


@case
def a_branch_chooses_among_tuples_that_were_one_at_first(jit):
    step = jit(lambda x, a, b: a if x.sum() > 0 else b)
    out = []
    for i, x in enumerate([tensor([sign, 2 * sign]) for sign in (1.0, -1.0, 1.0)]):
        a = tuple(range(2))
        b = a if i < 1 else tuple(range(2))
        r = step(x, a, b)
        out.append((r is a, r is b))
    return out


@case
def two_arguments_were_one_tuple_at_first(jit):
    step = jit(lambda x, a, b: (x + 1, b))
    out = []
    for i, x in enumerate([tensor([sign, 2 * sign]) for sign in (1.0, -1.0, 1.0)]):
        a = tuple(range(2))
        b = a if i < 1 else tuple(range(2))
        out.append(step(x, a, b)[1] is b)
    return out


@case
def tuple_of_a_chosen_tuple_is_that_tuple(jit):
    def f(x, a, b):
        for _ in range((x[0] > 0).astype("int64") + 1):
            a, b = b, a
        c = a[:] if x.sum() > 0 else tuple(b)
        return a, b, c, [c, c]

    step = jit(f)
    out = []
    for x in [tensor([sign, 2 * sign]) for sign in (1.0, -1.0, 1.0)]:
        a, b = (x, 1.0), (x * 2, 2.0)
        r = step(x, a, b)
        out.append((r, [k is a for k in (*r[:3], *r[3])]))
    return out


@case
def a_new_tuple_that_is_returned_twice_is_one(jit):
    first, second = jit(lambda x: (pair := (x + 1, x * 2), [pair]))(paddle.ones([2]))
    return first is second[0]


def slopes_by_id(jit, also_before):
    def f(x):
        slopes = {}

        def slope(y):
            if id(y) not in slopes:
                slopes[id(y)] = paddle.grad(y, x, create_graph=True)[0]
            return slopes[id(y)]

        u = x.sin()
        if also_before:
            slope(u)
        if x.sum() > 0:
            u = u * x
        return slope(u) + slope(slope(u)), len(slopes)

    step = jit(f)
    return [step(paddle.to_tensor([sign, 0.5 * sign], stop_gradient=False)) for sign in (1.0, -1.0)]


@case
def a_chosen_tensor_is_a_key_by_its_id(jit):
    return slopes_by_id(jit, also_before=False)


@case(refused=True)
def a_chosen_tensor_and_one_that_it_may_be_are_keys_by_their_ids(jit):
    return slopes_by_id(jit, also_before=True)
