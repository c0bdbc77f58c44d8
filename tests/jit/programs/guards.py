"""State that changes between calls: a compiled function must never answer from a stale program."""

import numpy as np
from jit.cases import array, case, fixed, tensor

import jitgraph as paddle

nn = paddle.nn
F = paddle.nn.functional
InputSpec = paddle.static.InputSpec

X = array(2, 3, seed=1)
Y = array(2, 3, seed=2)
TEMPERATURE = 1.0


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        self.act = nn.Tanh()
        self.scale = 1.0
        self.residual = False

    def forward(self, x):
        y = self.act(self.linear(x)) * self.scale
        return x + y if self.residual else y


# Python values that the program reads


@case
def layer_attributes(jit):
    net = jit(fixed(Net()))
    results = []
    for scale, residual in ((1.0, False), (0.5, False), (0.5, True), (1.0, False)):
        net.scale, net.residual = scale, residual
        results.append(net(tensor(X)))
    return results


@case
def attribute_annealed_on_every_call(jit):
    net = jit(fixed(Net()))
    results = []
    for _ in range(24):
        net.scale *= 0.9
        results.append(net(tensor(X)).sum())
    return results


@case
def train_and_eval(jit):
    net = jit(nn.Sequential(fixed(nn.Linear(3, 3)), nn.BatchNorm1D(3)))
    x = tensor(array(4, 3))
    results = []
    for switch in (net.train, net.eval, net.train, net.eval):
        switch()
        results.append(net(x))
    return results


@case
def eval_on_one_sublayer(jit):
    net = nn.Sequential(fixed(nn.Linear(3, 3)), nn.BatchNorm1D(3))

    def f(x):
        return net(x)

    compiled, x = jit(f), tensor(array(4, 3))
    training = compiled(x)
    net[1].eval()
    return training, compiled(x)


@case
def global_read_by_a_called_function(jit):
    global TEMPERATURE

    def soften(x):
        return F.softmax(x / TEMPERATURE)

    def f(x):
        return soften(x) * 2

    compiled = jit(f)
    results = []
    for TEMPERATURE in (1.0, 0.1, 1.0):  # noqa: B007
        results.append(compiled(tensor(X)))
    return results


@case
def closure_cells(jit):
    depth, shift = 1, tensor(Y)

    def f(x):
        for _ in range(depth):
            x = paddle.sin(x) + shift
        return x

    compiled = jit(f)
    results = [compiled(tensor(X))]
    depth = 3
    results.append(compiled(tensor(X)))
    shift = tensor(-Y)
    return results, compiled(tensor(X))


@case
def mutated_dict_and_list(jit):
    config = {"loss": {"weight": 1.0}, "frequencies": [1, 2]}

    def f(x):
        return sum(paddle.sin(x * k) for k in config["frequencies"]) * config["loss"]["weight"] + config.get("bias", 0)

    compiled, x = jit(f), tensor(X)
    results = [compiled(x)]
    config["loss"]["weight"] = 0.25
    results.append(compiled(x))
    config["frequencies"].append(4)
    results.append(compiled(x))
    config["bias"] = 3
    return results, compiled(x)


@case
def mutated_object_argument(jit):
    class Options:
        power = 2

    def f(x, options):
        return x**options.power

    compiled, options = jit(f), Options()
    first = compiled(tensor(X), options)
    options.power = 3
    return first, compiled(tensor(X), options), compiled(tensor(X), Options())


@case
def mutated_numpy_array(jit):
    weights = np.ones(3, "float32")

    def f(x):
        return x * paddle.to_tensor(weights)

    compiled = jit(f)
    first = compiled(tensor(X))
    weights[1] = 5
    return first, compiled(tensor(X))


# Layers and parameters


@case
def replaced_sublayer(jit):
    net, x = jit(fixed(Net())), tensor(X)
    results = [net(x)]
    net.act = nn.ReLU()
    results.append(net(x))
    net.linear = fixed(nn.Linear(3, 5), seed=7)
    return results, net(x)


@case
def replaced_parameter(jit):
    net = jit(fixed(Net()))
    first, old = net(tensor(X)), net.linear.weight
    net.linear.weight = fixed(nn.Linear(3, 3), seed=7).weight
    second = net(tensor(X))
    second.sum().backward()
    return first, second, net.linear.weight.grad, old.grad


@case
def set_value_and_set_state_dict(jit):
    net, x = fixed(Net()), tensor(X)
    net.eval()
    net = jit(net)
    with paddle.no_grad():
        results = [net(x)]
        net.linear.weight.set_value(array(3, 3, seed=5))
        results.append(net(x))
        net.set_state_dict(fixed(Net(), seed=9).state_dict())
        return results, net(x)


@case
def two_instances_of_one_class(jit):
    student, teacher = jit(fixed(Net())), jit(fixed(Net(), seed=4))
    teacher.scale = 3.0
    return student(tensor(X)), teacher(tensor(X)), student(tensor(Y))


@case
def hook_added_and_removed(jit):
    def negate(layer, inputs, output):
        return -output

    net, x = jit(fixed(Net())), tensor(X)
    before = net(x)
    handle = net.linear.register_forward_post_hook(negate)
    hooked = net(x)
    handle.remove()
    return before, hooked, net(x)


# What needs a gradient


@case
def parameter_frozen_and_unfrozen(jit):
    net = jit(fixed(Net()))
    weight = net.linear.weight
    results = []
    for frozen in (True, False, True):
        weight.stop_gradient = frozen
        net(tensor(X)).sum().backward()
        results.append(None if weight.grad is None else weight.grad.numpy().copy())
    return results, net.linear.bias.grad


@case
def input_stop_gradient_flips(jit):
    def f(x, y):
        return x * y, paddle.exp(y)

    compiled = jit(f)
    results = []
    for x_needs, y_needs in ((True, False), (False, True), (True, True)):
        x, y = tensor(X, x_needs), tensor(Y, y_needs)
        product, exponential = compiled(x, y)
        (product + exponential).sum().backward()
        results.append([x.grad, y.grad, exponential.stop_gradient])
    return results


@case
def no_grad_outside(jit):
    net = jit(fixed(Net()))
    with paddle.no_grad():
        first = net(tensor(X))
    second = net(tensor(X))
    second.sum().backward()
    with paddle.no_grad():
        third = net(tensor(X))
    return [y.stop_gradient for y in (first, second, third)], third, net.linear.weight.grad


# Arguments


@case
def dtype_shape_and_rank_change(jit):
    def f(x):
        return (x * x).sum(axis=-1) * x.shape[-1] + x.ndim

    compiled = jit(f)
    inputs = (X, X.astype("float64"), (X * 9).astype("int64"), X.T, array(2, 2, 2), array(1), array(0, 3), X)
    return [compiled(tensor(x)) for x in inputs]


@case
def input_spec_with_free_dims(jit):
    linear = fixed(nn.Linear(3, 2))

    def f(x):
        batch, length = x.shape[0], x.shape[1]
        h = linear(x.reshape([batch * length, 3])).reshape([batch, length, 2])
        return F.softmax(h + paddle.ones([batch, 1, 2]), axis=1) * h

    compiled = jit(f, input_spec=[InputSpec([None, None, 3], "float32")])
    results = []
    for shape in ((2, 4), (1, 1), (5, 2), (1, 3)):
        x = tensor(array(*shape, 3), grad=True)
        y = compiled(x)
        y.sum().backward()
        results.append([y, x.grad])
    return results, linear.weight.grad


@case
def free_dim_broadcasts_at_run_time(jit):
    def f(x, y):
        return x * y

    compiled = jit(f, input_spec=[InputSpec([None, 3], "float32"), InputSpec([None, 3], "float32")])
    results = []
    for x_rows, y_rows in ((2, 2), (4, 1), (1, 3)):
        x, y = tensor(array(x_rows, 3), grad=True), tensor(array(y_rows, 3, seed=1), grad=True)
        compiled(x, y).sum().backward()
        results.append([x.grad, y.grad])
    return results


@case
def python_scalars_that_compare_equal(jit):
    def f(x, value):
        if isinstance(value, bool):
            return x * 0
        return x + value

    compiled, x = jit(f), tensor(np.arange(3, dtype="int64"))
    return [compiled(x, value) for value in (1, 1.0, True, 1)]


@case
def python_scalars_with_equal_hashes(jit):
    def f(x, axis):
        return F.softmax(x, axis=axis)

    compiled = jit(f)
    return [compiled(tensor(X), axis) for axis in (-1, -2)]


# Python side effects: repeated on every call, or refused.


@case
def counter_on_self(jit):
    class Warmup(nn.Layer):
        def __init__(self):
            super().__init__()
            self.steps = 0

        def forward(self, x):
            self.steps += 1
            return x * min(1.0, self.steps / 3)

    net = jit(Warmup())
    return [net(tensor(X)) for _ in range(4)], net.steps


@case
def append_to_an_outer_list(jit):
    history = []

    def f(x):
        loss = (x * x).mean()
        history.append(loss)
        return loss

    compiled = jit(f)
    losses = [compiled(tensor(x)) for x in (X, Y, X * 2)]
    return losses, history if len(history) == 3 else len(history)


@case
def hidden_state_kept_on_self(jit):
    class Stream(nn.Layer):
        def __init__(self):
            super().__init__()
            self.memory = {"h": paddle.zeros([2, 3])}

        def forward(self, x):
            self.memory["h"] = paddle.tanh(self.memory["h"] + x)
            return self.memory["h"] * 2

    net = jit(Stream())
    return [net(tensor(x)) for x in (X, Y, X)]


@case
def numpy_random_numbers(jit):
    def f(x):
        return x * float(np.random.uniform())

    compiled = jit(f)
    np.random.seed(0)
    return [compiled(tensor(X)) for _ in range(3)]
