"""Ordinary code that comes close to a check for rare code, and must not pay for it."""

import gc
import queue
import threading
import warnings
import weakref

from jit.cases import array, case, fixed, tensor

import jitgraph as paddle


def trained(jit, change, is_inside):
    net = fixed(paddle.nn.Linear(2, 2))

    def loss(x, n):
        h = net(x)
        for _ in range(n):
            h = net(h.tanh())
        return change(h, x).square().sum()

    step = jit(lambda x, n: loss(x, n).backward()) if is_inside else jit(loss)
    for n in range(3):
        result = step(tensor(array(2, seed=n)), tensor(n))
        if not is_inside:
            result.backward()
    return net.weight.grad


def divided(h, x):
    return h.divide_(x.abs() + 1).clip_(-0.2, 0.2)


@case
def an_op_in_place_reads_its_own_operand(jit):
    return trained(jit, divided, is_inside=True), trained(jit, divided, is_inside=False)


@case
def an_op_in_place_reads_its_own_operand_without_a_loop(jit):
    net = fixed(paddle.nn.Linear(2, 2))
    step = jit(lambda x: divided(net(x), x))
    for seed in range(3):
        step(tensor(array(2, seed=seed))).sum().backward()
    return net.weight.grad


@case
def a_callback_waits_for_a_thread_that_compiles(jit):
    wanted, batches = threading.Event(), queue.Queue()
    prepare = jit(lambda x: x.tanh())

    def produce():
        wanted.wait()
        for seed in range(3):
            batches.put(prepare(tensor(array(2, seed=seed))).numpy())

    @jit
    def step():
        wanted.set()
        return paddle.to_tensor(batches.get(timeout=60)).sum()

    threading.Thread(target=produce, daemon=True).start()
    return [step() for _ in range(3)]


@case
def a_handler_names_an_error_and_does_not_read_it(jit):
    @jit
    def step(x, scale):
        try:
            a, b = scale
        except TypeError as error:  # noqa: F841
            a = b = scale
        return a * x + b

    return step(tensor(1.0), 0.5), step(tensor(1.0), (2.0, 3.0))


@case
def tensors_that_a_callback_held_are_freed(jit):
    net, waiting = fixed(paddle.nn.Linear(2, 2)), queue.Queue()

    @jit
    def step(x):
        y = net(x).detach()
        waiting.put(y[0])
        waiting.put(y)
        return y

    results = [weakref.ref(step(tensor(array(2, 2)))) for _ in range(4)]
    waiting.queue.clear()
    gc.collect()
    return [result() is None for result in results]


@case
def a_stacklevel_names_each_caller(jit):
    def deprecated(x):
        if x.sum() > 0:
            warnings.warn("old", DeprecationWarning, stacklevel=3)
        return x + 1

    step = jit(lambda x: deprecated(x))
    with warnings.catch_warnings(record=True, action="always") as given:
        step(tensor(1.0))
        step(tensor(2.0))
    return [(warning.filename, warning.lineno) for warning in given]


@case(refused=True)
def a_rollout_goes_on_after_its_graph_is_freed(jit):
    @jit
    def step(z):
        x = paddle.ones([2])
        x.stop_gradient = False
        return z * paddle.grad((z * x.sin()).sum(), x, create_graph=True)[0]

    states = [tensor([0.5, 1.0], grad=True).tanh()]
    for _ in range(3):
        states.append(step(states[-1]))
    states[1].sum().backward()
    try:
        return step(states[2])
    except SystemError:
        return "freed"


@case
def an_object_that_holds_a_result_is_freed(jit):
    net, waiting = fixed(paddle.nn.Linear(2, 2)), queue.Queue()

    class Episode:
        pass

    @jit
    def step(episode, x):
        waiting.put("step")
        episode.state = net(x)

    episodes = [Episode() for _ in range(3)]
    for episode in episodes:
        step(episode, tensor(array(2)))
    later = [weakref.ref(episode) for episode in episodes[1:]]
    del episodes, episode
    gc.collect()
    return [episode() is None for episode in later]
