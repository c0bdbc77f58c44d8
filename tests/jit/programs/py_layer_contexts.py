"""A PyLayer's `backward` finds on `ctx` the same kinds of objects that `forward` left, shared in the same way."""

import collections
import types

from jit.cases import array, case, probe, tensor

import jitgraph as paddle


@case
def dicts_of_tensors_keep_their_class(jit):
    class Scale(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.parts = collections.defaultdict(float)
            ctx.parts["a"] = x * 2
            ctx.order = collections.OrderedDict(p=x + 1, q=x + 2)
            return x * 1

        @staticmethod
        def backward(ctx, g):
            return g * (ctx.parts["a"] + ctx.parts["b"] + ctx.order.popitem(last=False)[1])

    return probe(jit(lambda x: Scale.apply(x)), [array(3)], [array(3, seed=1)])


@case
def a_list_with_two_names_is_one_list(jit):
    class Stacked(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.stack = [x * 2, x * 3]
            ctx.same = ctx.stack
            return x * 1

        @staticmethod
        def backward(ctx, g):
            return g * ctx.stack.pop() * len(ctx.same)

    return probe(jit(lambda x: Stacked.apply(x)), [array(3)], [array(3, seed=1)])


class Popping(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.factors = [x * 2, x * 3]
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.factors.pop()


@case
def one_sweep_may_change_a_container(jit):
    return probe(jit(lambda x: Popping.apply(x)), [array(3)], [array(3, seed=1)])


@case
def each_side_of_a_branch_has_its_one_sweep(jit):
    def slope(x):
        y = Popping.apply(x).sum()
        return paddle.grad(y, x) if x.sum() > 0 else paddle.grad(0.1 * y, x)

    step = jit(slope)
    return [step(tensor([sign], grad=True)) for sign in (1.0, -1.0)]


@case
def each_result_has_its_one_sweep(jit):
    x, y = tensor([1.0], grad=True), tensor([2.0], grad=True)
    for loss in jit(lambda x, y: (Popping.apply(x).sum(), Popping.apply(y).sum()))(x, y):
        loss.backward()
    return x.grad, y.grad


@case
def a_later_sweep_passes_no_spent_context(jit):
    x = tensor([1.0], grad=True)
    slope, loss = jit(lambda x: (paddle.grad(Popping.apply(x).sum(), x), x.square().sum()))(x)
    return slope, paddle.grad(loss, x)


@case
def an_object_holds_a_tensor_that_a_branch_has_written(jit):
    class Masked(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            mask = paddle.ones_like(x)
            if x.sum() > 0:
                mask[0] = 0.0
            ctx.state = types.SimpleNamespace(mask=mask)
            return x * mask

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.state.mask

    return probe(jit(lambda x: Masked.apply(x)), [array(3, low=0.1)], [-array(3, low=0.1)])
