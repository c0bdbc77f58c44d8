"""Python constructs and calling conventions that a compiled function must keep."""

import functools
import math

import numpy as np
from jit.cases import array, case, fixed, probe, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
MIX = array(2, 3, seed=3)


# Functions and scopes


@case
def closures_share_code(jit):
    def make(scale, shift):
        def f(x):
            return paddle.tanh(x * scale) + shift

        return f

    first, second = jit(make(2.0, tensor(POS))), jit(make(-1.0, tensor(NEG)))
    return probe(first, [MIX]), probe(second, [MIX]), probe(first, [POS])


@case
def nonlocal_accumulator(jit):
    def f(x):
        penalty = paddle.zeros([])

        def activate(h):
            nonlocal penalty
            if h.mean() > 0:
                penalty = penalty + (h * h).mean()
            return paddle.tanh(h)

        return activate(activate(x) - 0.1), penalty

    return probe(jit(f), [POS], [NEG])


@case
def lambdas(jit):
    def f(x):
        bound = [lambda h, k=k: h * k for k in (1, 2)]
        late = [lambda h: h + k for k in (1, 2)]  # noqa: B023
        return functools.reduce(lambda h, step: paddle.sin(step(h)), bound + late, x)

    double, square = jit(lambda x: x * 2), jit(lambda x: x * x)
    return probe(jit(f), [MIX]), probe(double, [MIX]), probe(square, [MIX])


@case
def comprehensions(jit):
    def f(x):
        waves = {name: [fn(x * k) for k in range(1, 5) if k % 2] for name, fn in (("s", paddle.sin), ("c", paddle.cos))}
        features = [x for group in waves.values() for x in group]
        signed = [h if h.sum() > 0 else -h for h in features]
        return paddle.concat(signed, axis=1), x * len({len(group) for group in waves.values()})

    return probe(jit(f), [POS], [NEG])


@case
def generators(jit):
    def powers(x, n):
        term = x
        for _ in range(n):
            yield term
            term = term * x

    def f(x):
        terms = powers(x, 4)
        first = next(terms)
        return first + sum(term / math.factorial(k) for k, term in enumerate(terms, 2))

    return probe(jit(f), [MIX], [POS])


@case
def star_args_and_kwargs(jit):
    def f(*xs, **weights):
        first, *rest = xs
        return first * weights.get("gain", 1.0) + sum(rest) - weights.get("bias", 0.0)

    compiled, x, y = jit(f), tensor(POS), tensor(MIX)
    return compiled(x), compiled(x, y, y), compiled(x, gain=y), compiled(x, bias=y), compiled(x, y, bias=x, gain=3.0)


@case
def default_and_keyword_only_arguments(jit):
    def f(x, /, scale=2.0, bias=None, *, act=paddle.tanh):
        y = x * scale
        if bias is not None:
            y = y + bias
        return act(y)

    compiled, x = jit(f), tensor(MIX)
    return compiled(x), compiled(x, 0.5), compiled(x, bias=tensor(POS)), compiled(x, act=F.relu), compiled(x)


@case
def decorated_functions(jit):
    def residual(scale):
        def decorate(fn):
            @functools.wraps(fn)
            def wrapper(x, *args, **kwargs):
                return x + scale * fn(x, *args, **kwargs)

            return wrapper

        return decorate

    @residual(0.5)
    def block(x, power=2):
        if x.sum() > 0:
            return x**power
        return paddle.sin(x)

    def f(x):
        return block(block(x), power=3)

    return probe(jit(f), [POS], [NEG]), probe(jit(block), [POS], [NEG])


@case
def partial_application(jit):
    def leaky(x, slope):
        if x.mean() < 0:
            x = x * slope
        return paddle.tanh(x)

    def f(x):
        return functools.partial(F.softmax, axis=0)(functools.partial(leaky, slope=0.1)(x))

    return probe(jit(f), [POS], [NEG])


@case
def recursion_on_python_values(jit):
    def evaluate(tree, x):
        if isinstance(tree, int):
            return x[tree]
        left, right = (evaluate(child, x) for child in tree)
        return paddle.tanh(left * 2 + right)

    def f(x, tree):
        return evaluate(tree, x)

    return probe(jit(f), [MIX, ((0, 1), 0)], [MIX, (1, (0, (1, 1)))])


# Statements


@case
def no_grad_block(jit):
    def f(x):
        with paddle.no_grad():
            scale = x.abs().max()
            if scale > 2:
                scale = scale * 10
        return x * x / scale + (x.round() - x).detach()

    return probe(jit(f), [MIX], [POS * 5])


@case
def try_except_finally(jit):
    def f(x, options):
        try:
            y = x * options["gain"]
        except KeyError:
            y = paddle.exp(x)
        else:
            y = y + 1
        finally:
            x = x * x
        return x * y

    return probe(jit(f), [MIX, {"gain": 3.0}], [MIX, {}])


@case
def user_exception_propagates(jit):
    def f(x):
        if x.ndim != 2:
            raise ValueError("expected a matrix")
        return x.sum(axis=1)

    compiled = jit(f)
    try:
        message = compiled(tensor(MIX[0]))
    except ValueError as error:
        message = "expected a matrix" in str(error)
    return message, compiled(tensor(MIX))


@case
def match_statement(jit):
    def f(x, reduction):
        match reduction:
            case "sum":
                y = x.sum()
            case ("power", p) if p > 1:
                y = (x**p).mean()
            case _:
                y = x
        return y * 2

    return probe(jit(f), [POS, "sum"], [POS, ("power", 3)], [POS, ("power", 1)])


@case
def walrus(jit):
    def f(x):
        if (norm := x.abs().sum()) > 5:
            x = x / norm
        return x * norm.sqrt()

    return probe(jit(f), [POS], [POS * 4])


# Layers


@case
def super_and_properties(jit):
    class Base(nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 2)

        @property
        def unit_weight(self):
            return self.linear.weight / self.linear.weight.abs().sum()

        def forward(self, x):
            return paddle.matmul(x, self.unit_weight) + self.linear.bias

    class Gated(Base):
        @staticmethod
        def gate(x):
            return F.sigmoid(x.sum())

        def forward(self, x):
            if x.sum() > 0:
                return super().forward(x) * self.gate(x)
            return super().forward(-x)

    net = fixed(Gated())
    return probe(jit(net), [POS], [NEG], params=net.parameters())


@case
def forward_hooks(jit):
    net = fixed(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))

    def scale_input(layer, inputs):
        return (inputs[0] * 2,)

    def add_input_mean(layer, inputs, output):
        return output + inputs[0].mean()

    net[0].register_forward_pre_hook(scale_input)
    net[2].register_forward_post_hook(add_input_mean)
    net.register_forward_post_hook(add_input_mean)
    return probe(jit(net), [POS], [MIX], params=net.parameters())


@case
def nested_to_static(jit):
    linear = fixed(nn.Linear(3, 3))

    def inner(x):
        if x.sum() > 0:
            return linear(x)
        return x * x

    compiled_inner = jit(inner)

    def outer(x):
        return compiled_inner(compiled_inner(x) - 2)

    params = linear.parameters()
    return probe(jit(outer), [POS], [NEG], params=params), probe(compiled_inner, [POS], params=params)


@case
def tied_weights(jit):
    class Net(nn.Layer):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(5, 3)
            self.mix = nn.Linear(3, 3)

        def forward(self, tokens):
            h = self.mix(paddle.tanh(self.mix(self.embed(tokens))))
            return paddle.matmul(h, self.embed.weight, transpose_y=True)

    net = fixed(Net())
    return probe(jit(net), [np.array([1, 4, 1], "int64")], params=net.parameters())


@case
def two_calls_before_one_backward(jit):
    net = jit(fixed(nn.Sequential(nn.Linear(3, 3), nn.Tanh())))

    def siamese(x, y):
        return net(net(x)) * net(y)

    return probe(siamese, [POS, NEG], [MIX, POS], params=net.parameters())


# Arguments and results


@case
def nested_containers_in_and_out(jit):
    def f(batch):
        x, (y, z) = batch["image"], batch["views"]
        return {"loss": (x * y).sum(), "parts": [x + z, (y * batch["scale"], None)], "name": "train", "rows": len(x)}

    x, compiled = tensor(MIX, grad=True), jit(f)
    first = compiled({"image": x, "views": [tensor(POS), tensor(NEG)], "scale": 2})
    second = compiled({"scale": 2, "views": [tensor(NEG), tensor(MIX)], "image": x})
    (first["loss"] + second["loss"]).backward()
    return first, second, x.grad, isinstance(first["parts"], list), isinstance(first["parts"][1], tuple)


@case
def duplicate_outputs(jit):
    def f(x):
        y = paddle.tanh(x)
        return y, y, y.sum()

    return probe(jit(f), [MIX], [POS])


@case
def input_and_parameter_returned_as_outputs(jit):
    linear = fixed(nn.Linear(3, 2))

    def f(x):
        return x, linear.weight, linear(x)

    return probe(jit(f), [MIX], [POS], params=linear.parameters())


@case
def same_tensor_passed_twice(jit):
    def f(x, y):
        return x * paddle.exp(y)

    compiled = jit(f)

    def twice(x):
        return compiled(x, x)

    return probe(twice, [MIX]), probe(compiled, [MIX, POS]), probe(twice, [POS])


@case
def unused_input_and_output(jit):
    def f(x, unused):
        return x * x, paddle.log(x)

    x, unused = tensor(POS * (MIX > 0), grad=True), tensor(POS, grad=True)
    used, _ = jit(f)(x, unused)
    used.sum().backward()
    return x.grad, unused.grad


@case
def numpy_arguments(jit):
    def f(x, weights):
        return x * paddle.to_tensor(weights) + float(np.sqrt(2))

    compiled = jit(f)
    return [compiled(tensor(MIX), weights) for weights in (POS, NEG, POS[0])]


@case
def in_place_on_an_input(jit):
    def f(state, x):
        state.scale_(0.5)
        state.add_(x)
        state[0, 0] = 1.0
        return state.sum()

    compiled, state = jit(f), tensor(POS)
    return [[compiled(state, tensor(x)), state.clone()] for x in (MIX, NEG)]


@case
def in_place_seen_through_another_name(jit):
    def f(x):
        y = x * 2
        parts = [y, x]
        before = y + 1
        y[0] = 0.0
        y.add_(x)
        return before * parts[0]

    return probe(jit(f), [MIX], [POS])


@case
def in_place_on_buffers(jit):
    class Centre(nn.Layer):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1D(3)
            self.register_buffer("average", paddle.zeros([3]))

        def forward(self, x):
            y = self.norm(x) - self.average
            self.average.scale_(0.9)
            self.average.add_(0.1 * x.mean(axis=0))
            return y

    net = jit(Centre())
    outputs = [net(tensor(array(4, 3, seed=seed))) for seed in range(3)]
    net.eval()
    return outputs, net(tensor(MIX)), net.average


@case
def outputs_are_fresh_tensors(jit):
    def f(x):
        return paddle.ones([3]), x * 2

    compiled = jit(f)
    ones, doubled = compiled(tensor(POS))
    ones.add_(tensor(MIX[0]))
    return ones, doubled, compiled(tensor(NEG))


@case
def randomness_is_drawn_on_every_call(jit):
    def f(x):
        return F.dropout(x, 0.5), paddle.randn([256]), paddle.randn([256])

    compiled, x = jit(f), paddle.ones([256])
    paddle.seed(1)
    first, second = compiled(x), compiled(x)
    paddle.seed(1)
    again = compiled(x)
    pairs = [*zip(first, second), (first[1], first[2]), *zip(first, again)]
    return [np.array_equal(a.numpy(), b.numpy()) for a, b in pairs]


@case
def dict_views_follow_their_dict(jit):
    totals = {"a": 1.0}

    def f(x):
        terms = {"a": x}
        keys, values, outer = terms.keys(), terms.values(), totals.values()
        terms["b"], totals["b"] = x * 2, 2.0
        if x.sum() > 0:
            terms["a"] = x + 1
        seen = sum(values), x * sum(outer), len(keys), "b" in keys, sorted(keys & {"b"})
        for _, value in terms.items():
            terms["b"] = value * 3
        return seen, terms

    compiled = jit(f)
    return compiled(tensor(POS)), compiled(tensor(NEG))
