"""Each call and each trip of a loop has its own `ctx`, down to the objects and closures on it."""

import types

from jit.cases import array, case, fixed, tensor

import jitgraph as paddle


class Record(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.state = types.SimpleNamespace(y=x.tanh(), scales=[2.0, 3.0])
        return ctx.state.y * 1

    @staticmethod
    def backward(ctx, g):
        g, ctx.state.y = g * (1 - ctx.state.y**2), None
        return g * ctx.state.scales.pop()


class Closure(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        y = x.tanh()
        ctx.back = lambda g: g * (1 - y * y)
        return y * 1

    @staticmethod
    def backward(ctx, g):
        return ctx.back(g)


class Taped(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, tape=None):
        ctx.tape = [] if tape is None else tape
        ctx.tape.append(x.tanh())
        return ctx.tape[-1] * 1

    @staticmethod
    def backward(ctx, g):
        return g * (1 - ctx.tape.pop() ** 2)


def gradients(step):
    found = []
    for trips in 3, 1, 2:
        x = tensor(array(3, seed=trips), grad=True)
        found += paddle.grad(step(x, tensor(trips)).sum(), x)
    return found


def repeating(apply):
    def repeat(x, n):
        for _ in range(n):
            x = apply(x * 2)
        return x

    return repeat


@case
def a_record_of_each_trip(jit):
    return gradients(jit(repeating(Record.apply)))


@case
def a_record_of_each_call(jit):
    return gradients(jit(lambda x, n: Record.apply(x)))


@case
def a_closure_of_each_trip(jit):
    return gradients(jit(repeating(Closure.apply)))


@case
def an_argument_that_no_one_else_holds(jit):
    return gradients(jit(repeating(lambda x: Taped.apply(x, []))))


@case
def steps_in_a_loop_and_a_branch(jit):
    net = fixed(paddle.nn.Linear(3, 3))
    optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    def train(x, n):
        for trip in range(n):
            if trip != 1:
                Record.apply(Taped.apply(net(x))).sum().backward()
            Taped.apply(net(x)).sum().backward()
            optimizer.step()
            optimizer.clear_grad()

    step = jit(train)
    for trips in 3, 0, 1:
        step(tensor(array(3)), tensor(trips))
    return net.weight


@case
def a_tape_that_two_share(jit):
    def slope(x):
        tape = []
        y = Taped.apply(Taped.apply(x, tape) * 2, tape)
        return paddle.grad(y.sum(), x), len(tape)

    return jit(slope)(tensor(array(3), grad=True))


class Cell(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, state):
        return x + state

    @staticmethod
    def backward(ctx, grad):
        return grad, grad


def recurrence(x, first, n):
    state = first
    for _ in range(n):
        state = Cell.apply(x, state)
    return state.sum()


def gradients_or_errors(slope):
    found = []
    for first_needs_one in False, True:
        try:
            found.append(slope(tensor([1.0, 2.0], grad=True), tensor([0.0, 0.0], grad=first_needs_one), tensor(3)))
        except ValueError as error:
            found.append(str(error))
    return found


@case
def the_first_trip_gives_a_gradient_to_a_state_that_needs_none(jit):
    step = jit(recurrence)
    outside = gradients_or_errors(lambda x, first, n: paddle.grad(step(x, first, n), x))
    return outside, gradients_or_errors(jit(lambda x, first, n: paddle.grad(recurrence(x, first, n), x)))
