"""Wrote 6ba98fc.zip. Run it with a checkout of that commit, and the checkout's tests folder, on PYTHONPATH."""

import dataclasses
import shutil
import tempfile
from pathlib import Path

import numpy as np
import training
from export import models
from ir_samples import SAMPLES
from op_table import ROWS
from op_table.running import program_of, shared_symbols

import jitgraph as jg
from jitgraph.ir.graph import OPS
from jitgraph.ir.replay import interpret
from jitgraph.jit._inspect import trace_program
from jitgraph.jit._saving import file
from jitgraph.passes.dce import prune

OPTIMIZERS = [name for name in jg.optimizer.__all__ if name not in ("LBFGS", "Optimizer", "lr")]


def record(path, inputs, outputs):
    arrays = {f"{kind}{n}": x for kind, group in (("in", inputs), ("out", outputs)) for n, x in enumerate(group)}
    np.savez(path, **arrays)


def words_of(program):
    """Each op, each attribute that is not at its default, and each value of a flag or a name."""
    words = set()
    for op in (node.op for node in program.walk()):
        words.add(op.name)
        for field in dataclasses.fields(op) if dataclasses.is_dataclass(op) else ():
            value = getattr(op, field.name)
            if value is not field.default:
                is_word = isinstance(value, bool) or isinstance(value, str) and value.isidentifier()
                words.add((op.name, field.name, value if is_word else None))
    return words


def laplacian(u, x):
    (slope,) = jg.grad(u, x, create_graph=True)
    return sum(jg.grad(slope[:, i], x, create_graph=True)[0][:, i : i + 1] for i in range(2))


def programs():
    for name, sample in SAMPLES.items():
        program, (*_, arrays) = sample()
        if name != "long_sum":
            yield name, program, arrays
    net = jg.nn.Sequential(jg.nn.Linear(2, 6), jg.nn.Tanh(), jg.nn.Linear(6, 6), jg.nn.Tanh(), jg.nn.Linear(6, 1))
    traced = trace_program(
        lambda x: laplacian(laplacian(net(x), x), x), jg.to_tensor(np.eye(9, 2, dtype="f"), stop_gradient=False)
    )
    yield "biharmonic", prune(traced.region), [item.tensor.numpy() for item in traced.inputs]
    for number, row in enumerate(ROWS):
        arrays = row.arrays("float64" if "f" in row.kinds else "int64")
        yield f"{row.name.split()[0]}-{number}", program_of([row], [arrays], 2, shared_symbols())[0], arrays


def write_ops(folder):
    seen = set()
    for name, program, arrays in programs():
        if not words_of(program) <= seen:
            seen |= words_of(program)
            arguments = {f"x{n}": {"tensor": n} for n in range(len(arrays))}
            outputs = {"list": [{"tensor": n} for n in range(len(program.results))]}
            file.write(file.Saved(name, program, arguments, outputs, [], []), f"{folder}/{name}.jitgraph")
            record(f"{folder}/{name}.npz", arrays, interpret(program, *arrays))
    print("Ops in no file:", *sorted(OPS.keys() - seen))


def write_models(folder):
    for kind in models.MODELS:
        (model, spec), x = models.make(kind), models.batch(kind, 3)
        jg.jit.save(model, f"{folder}/{kind.__name__}", spec)
        record(f"{folder}/{kind.__name__}.npz", [x], models.flat(model.eval()(jg.to_tensor(x))))


def write_checkpoints(folder):
    for name in OPTIMIZERS:
        net = training.network()
        optimizer, schedule = training.optimizer(name, net)
        for index in range(5):
            if index == 3:
                jg.save(net.state_dict(), f"{folder}/{name}.pdparams")
                jg.save(net.state_dict(), f"{folder}/{name}.safetensors")
                jg.save(optimizer.state_dict(), f"{folder}/{name}.pdopt")
            training.step(net, optimizer, schedule, index)
        np.savez(f"{folder}/{name}.npz", **{key: value.numpy() for key, value in net.state_dict().items()})


if __name__ == "__main__":
    jg.seed(0)
    with tempfile.TemporaryDirectory() as root:
        for write in (write_ops, write_models, write_checkpoints):
            write(f"{root}/{write.__name__.removeprefix('write_')}")
        shutil.make_archive(str(Path(__file__).with_name("6ba98fc")), "zip", root)
