"""Settings of the whole process, which change between the calls of a function that reads them."""

from jit.cases import case
from jit.steps import changing, run

import jitgraph as paddle
from jitgraph import nn
from jitgraph._ranks import world


@case
def global_initializer_changes(jit):
    paddle.seed(0)

    @jit
    def probe(x):
        with paddle.no_grad():
            return nn.Linear(3, 2)(x)

    out = run(probe, 2)
    nn.initializer.set_global_initializer(nn.initializer.Constant(0.5), nn.initializer.Constant(1.0))
    try:
        out += run(probe, 2)
    finally:
        nn.initializer.set_global_initializer(None)
    return out, run(probe, 1)


@case
def global_initializer_is_edited(jit):
    paddle.seed(0)

    class Scaled(nn.initializer.Initializer):
        gain = 1.0

        def __call__(self, param, block=None):
            param.set_value(paddle.full(param.shape, self.gain))

    init = Scaled()
    step = jit(lambda x: x * paddle.create_parameter([3], "float32").detach())
    out = run(step, 1)
    nn.initializer.set_global_initializer(init)
    try:
        out += run(step, 1)
        init.gain = 3.0
        return out, run(step, 1)
    finally:
        nn.initializer.set_global_initializer(None)


@case
def flag_is_read_inside(jit):
    name = "FLAGS_cudnn_deterministic"
    step = jit(lambda x: x * 2 if paddle.get_flags(name)[name] else x)
    out = run(step, 1)
    paddle.set_flags({name: True})
    try:
        return out, run(step, 1)
    finally:
        paddle.set_flags({name: False})


def _before_the_job_starts(calls):
    before, world._status.is_initialized = world._status.is_initialized, False
    try:
        return calls(), paddle.distributed.is_initialized()
    finally:
        world._status.is_initialized = before


@case
def job_starts_between_calls(jit):
    step = jit(lambda x: x * 2 if paddle.distributed.is_initialized() else x)
    return _before_the_job_starts(lambda: changing(step, paddle.distributed.init_parallel_env))


@case
def job_starts_in_the_first_call(jit):
    @jit
    def step(x):
        if paddle.distributed.is_initialized():
            return x * 2
        paddle.distributed.init_parallel_env()
        return x

    return _before_the_job_starts(lambda: run(step, 3))
