"""Files that release 6ba98fc wrote still open, and give what they gave then. A renamed op needs a migration."""

import functools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from comparing import assert_same
from export.models import flat
from releases import training

import jitgraph as jg
from jitgraph.ir.replay import interpret
from jitgraph.jit._saving import file

ARCHIVE = Path(__file__).with_name("6ba98fc.zip")


def names_in(folder):
    with zipfile.ZipFile(ARCHIVE) as archive:
        return sorted(Path(name).stem for name in archive.namelist() if Path(name).match(f"{folder}/*.npz"))


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("release"))
    return folder


def recorded(path):
    with np.load(f"{path}.npz") as arrays:
        return [[arrays[key] for key in arrays if key.startswith(kind)] for kind in ("in", "out")]


assert_close = functools.partial(assert_same, rtol=1e-4, atol=1e-4, least_scale=0.1)


@pytest.mark.parametrize("name", names_in("ops"))
def test_every_op_and_attribute(release, name):
    inputs, outputs = recorded(path := release / "ops" / name)
    assert_close(interpret(file.read(str(path))["forward"].program, *inputs), outputs)


@pytest.mark.parametrize("name", names_in("models"))
def test_saved_models(release, name):
    inputs, outputs = recorded(path := release / "models" / name)
    assert_close(flat(jg.jit.load(path)(*map(jg.to_tensor, inputs))), outputs)


@pytest.mark.parametrize("suffix", [".pdparams", ".safetensors"])
@pytest.mark.parametrize("name", names_in("checkpoints"))
def test_training_resumes_from_a_checkpoint(release, name, suffix):
    net, path = training.network(), release / "checkpoints" / name
    optimizer, schedule = training.optimizer(name, net)
    assert net.set_state_dict(jg.load(path.with_suffix(suffix))) == ([], [])
    optimizer.set_state_dict(jg.load(path.with_suffix(".pdopt")))
    for index in (3, 4):
        training.step(net, optimizer, schedule, index)
    with np.load(path.with_suffix(".npz")) as wanted:
        assert list(wanted) == list(net.state_dict())
        assert_close([value.numpy() for value in net.state_dict().values()], list(wanted.values()))
