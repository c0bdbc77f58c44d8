"""Programs that test_distributed.py runs on several ranks: `ranks.py NAME`."""

import copy
import os
import signal
import sys
import time

import numpy as np
import pytest
from small_model import batch, flat, loss_of, network, step

import jitgraph as jg
from jitgraph import distributed as dist


def compiled(function):
    return jg.to_static(function, full_graph=True)


def half(x):
    return x.split(2)[dist.get_rank()]


def check_collectives(wrap):
    def exchange(x):
        results = [x.clone() for _ in range(6)]
        for op, result in zip(dist.ReduceOp, results):
            dist.all_reduce(result, op)
        dist.broadcast(results[5], 1)
        dist.barrier()
        parts = []
        dist.all_gather(parts, x)
        return results + parts

    both = np.array([[[1, 8], [3, -2]], [[5, 2], [4, 6]]], "float32")
    found = wrap(exchange)(jg.to_tensor(both[dist.get_rank()].T.copy()).T)
    expected = [both.sum(0), both.max(0), both.min(0), both.prod(0), both.mean(0), both[1], *both]
    np.testing.assert_array_equal([x.numpy() for x in found], expected)


def check_training(how, **options):
    alone, net = network(), network(seed=dist.get_rank())
    model = jg.DataParallel(net, **options)
    if how == "copied":
        model = copy.deepcopy(model)
    train = compiled(step) if how == "step" else step
    model = compiled(model) if how == "model" else model
    optimizers = [jg.optimizer.Adam(0.01, parameters=owner.parameters()) for owner in (alone, model)]
    for index in range(20):
        step(alone, optimizers[0], batch(index))
        train(model, optimizers[1], half(batch(index)))
    np.testing.assert_allclose(flat(model), flat(alone), atol=1e-5, rtol=0)
    assert list(model.state_dict()) == list(alone.state_dict())


def check_sync_batch_norm(wrap):
    def train(layer, x):
        x = x.clone().requires_grad_()
        (layer(x) * x).sin().sum().backward()
        return x.grad

    whole = jg.arange(24.0).reshape([4, 2, 3]).sin()
    alone, shared = jg.nn.BatchNorm1D(2), jg.nn.SyncBatchNorm(2)
    np.testing.assert_allclose(wrap(train)(shared, half(whole)).numpy(), half(train(alone, whole)).numpy(), atol=1e-5)
    np.testing.assert_allclose(shared._variance.numpy(), alone._variance.numpy(), 1e-5)
    dist.fleet.utils.hybrid_parallel_util.fused_allreduce_gradients(shared.parameters(), None)
    np.testing.assert_allclose(shared.weight.grad.numpy() * 2, alone.weight.grad.numpy(), atol=1e-5)


def check_accumulation(wrap):
    alone, model = network(), jg.DataParallel(network())

    def accumulate(first, second):
        with model.no_sync():
            loss_of(model, first).backward()
        local = model.parameters()[0].grad.clone()
        loss_of(model, second).backward()
        return local

    local, parts = wrap(accumulate)(half(batch(0)), half(batch(1))), []
    dist.all_gather(parts, local)
    assert not jg.allclose(*parts)
    (loss_of(alone, batch(0)) + loss_of(alone, batch(1))).backward()
    for ours, theirs in zip(model.parameters(), alone.parameters()):
        np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-5)


def check_unused_parameters(wrap):
    weights = jg.nn.ParameterList([jg.create_parameter([1], dtype) for dtype in ["float32"] * 3 + ["float64"]])
    jg.DataParallel(weights)

    def backward(is_first):
        (weights[0] * 2 if is_first else weights[1] * 6).backward()

    wrap(backward)(jg.to_tensor(dist.get_rank() == 0))
    assert [None if w.grad is None else w.grad.item() for w in weights] == [1, 3, None, None]


def agree():
    dist.init_parallel_env()
    assert dist.ParallelEnv().world_size == 2
    for wrap in (lambda function: function, compiled):
        check_collectives(wrap)
        check_accumulation(wrap)
        check_sync_batch_norm(wrap)
        check_unused_parameters(wrap)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jitgraph._ranks.collectives._PIECE_BYTES", 12)
        check_collectives(lambda function: function)
    for how in ("eager", "copied", "step", "model"):
        check_training(how)
    check_training("eager", comm_buffer_size=1e-5, last_comm_buffer_size=1e-5)
    with pytest.raises(
        RuntimeError, match=r"rank . is at all_reduce\(float32\[.\], SUM\), but rank . is at all_reduce"
    ):
        dist.all_reduce(jg.ones([1 + dist.get_rank()]))
    print(f"rank {dist.get_rank()} of {os.environ['JITGRAPH_NUM_THREADS']} threads agrees on {sys.argv[2:]}\n", end="")


def fail(how):
    if how != "early":
        dist.init_parallel_env()
    if dist.get_rank() == 1:
        if how == "exit":
            sys.exit(3)
        if how.startswith("vanish"):
            os._exit(0)
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise KeyError("the second rank's own error")
    if how.endswith("busy"):
        time.sleep(600)
    dist.barrier()


def total(base):
    x = jg.to_tensor(base + dist.get_rank())
    dist.all_reduce(x)
    return dist.get_rank(), x.item()


def spawn():
    print([results.get() for results in dist.spawn(total, (10,), nprocs=2).return_queues])


def spawn_failure():
    dist.spawn(fail, (sys.argv[2],), nprocs=2, join=False).join()


if __name__ == "__main__":
    fail(sys.argv[2]) if sys.argv[1] == "fail" else globals()[sys.argv[1]]()
