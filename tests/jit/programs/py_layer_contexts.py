"""A PyLayer's `backward` finds on `ctx` the same kinds of objects that `forward` left, shared in the same way."""

import collections

from jit.cases import array, case, probe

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
