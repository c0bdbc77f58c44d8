import copy
import io
import os
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from small_model import batch, flat, network, step

import jitgraph as jg
from jitgraph import nn
from jitgraph.optimizer import Adam, AdamW, Momentum, RMSProp, lr

FIXTURES = Path(__file__).parent / "fixtures"
NAME_TABLE = "StructuredToParameterName@@"


def test_training_resumes_from_paddles_files_as_paddle_does():
    network()  # so that the automatic names are not the file's
    net, rate = network(seed=9), lr.StepDecay(0.1, 2, 0.5)
    optimizer = Adam(rate, parameters=net.parameters())
    net.set_state_dict(jg.load(FIXTURES / "paddle.pdparams"))
    optimizer.set_state_dict(jg.load(FIXTURES / "paddle.pdopt"))
    for index in (3, 4):
        step(net, optimizer, batch(index))
        rate.step()
    later = jg.load(FIXTURES / "paddle-nested.pdparams")
    assert later["steps"] == 5 and type(later["raw"]) is np.ndarray
    np.testing.assert_allclose(
        flat(net), np.concatenate([x.numpy().ravel() for x in later["model"].values()]), atol=1e-5
    )


def test_we_write_what_paddle_writes(tmp_path):
    net, rate = network(), lr.StepDecay(0.1, 2, 0.5)
    for parameter, name in zip(net.parameters(), ["linear_0.w_0", "linear_0.b_0", "linear_1.w_0", "linear_1.b_0"]):
        parameter.name = name
    optimizer = Adam(rate, parameters=net.parameters())
    assert list(optimizer.state_dict()) == ["LR_Scheduler"]
    for index in range(3):
        step(net, optimizer, batch(index))
        rate.step()
    for owner, name in [(net, "paddle.pdparams"), (optimizer, "paddle.pdopt")]:
        jg.save(owner.state_dict(), tmp_path / name)
        ours, theirs = (pickle.loads((folder / name).read_bytes()) for folder in (tmp_path, FIXTURES))
        assert list(ours) == list(theirs) and list(ours.pop(NAME_TABLE)) == list(theirs.pop(NAME_TABLE))
        assert ours.pop("LR_Scheduler", None) == theirs.pop("LR_Scheduler", None)
        for key in theirs:
            np.testing.assert_allclose(ours[key], theirs[key], atol=1e-5, strict=True)


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_files_from_numpy_1(protocol):
    state = jg.load(FIXTURES / f"numpy1-protocol{protocol}.pdparams")
    assert (state["w"].tolist(), state["w"].name) == ([[0, 100, 200], [300, 400, 500]], "linear_0.w_0")
    assert ((state["big"] + 1).tolist(), state["big"].dtype, state["empty"].shape) == ([2, 3], jg.int32, [0, 2])
    assert state["LR_Scheduler"] == {"last_lr": 0.5} and NAME_TABLE not in state


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_nested_containers(protocol):
    plain = {
        "set": {1},
        (1, 2): [None, b"", b"\xff", 1j, "é", np.float32(2), frozenset("a")],
        "shape": jg.ones([2]).shape,
    }
    file = io.BytesIO()
    jg.save({"tensors": [jg.to_tensor(True), jg.arange(6).reshape([2, 3]).T], **plain}, file, protocol)
    for as_numpy, kind in [(False, jg.Tensor), (True, np.ndarray)]:
        file.seek(0)
        loaded = jg.load(file, return_numpy=as_numpy)
        tensors = loaded.pop("tensors")
        assert [(type(x), x.tolist()) for x in tensors] == [(kind, True), (kind, [[0, 3], [1, 4], [2, 5]])]
        assert loaded == plain


def test_arrays_in_pieces_and_bfloat16():
    pieces = {"w@@.0": np.array([0x3F80], "uint16"), "w@@.1": np.array([0xC000], "uint16")}
    table = {"UnpackBigParamInfor@@": {"w": {"OriginShape": (2, 1), "slices": list(pieces)}}, NAME_TABLE: {"w": "w"}}
    state = jg.load(io.BytesIO(pickle.dumps(pieces | table, 2)))
    assert {key: x.tolist() for key, x in state.items()} == {"w": [[1], [-2]]}


@pytest.mark.parametrize("protocol", [2, 3])
def test_old_protocols_cut_up_large_arrays(protocol, monkeypatch):
    monkeypatch.setattr("jitgraph._checkpoint.layout._PIECE_BYTES", 20)
    monkeypatch.setattr("jitgraph._checkpoint.layout._OLD_PROTOCOL_BYTES", 40)
    state, file = {"large": jg.arange(12.0).reshape([3, 4]).T, "small": jg.ones([2])}, io.BytesIO()
    jg.save(state, file, protocol)
    assert pickle.loads(file.getvalue())["UnpackBigParamInfor@@"]["large"]["OriginShape"] == (4, 3)
    loaded = jg.load(io.BytesIO(file.getvalue()))
    assert [(key, x.tolist()) for key, x in loaded.items()] == [(key, x.tolist()) for key, x in state.items()]
    with pytest.raises(ValueError, match="pass protocol=4"):
        jg.save([state], io.BytesIO(), protocol)


@pytest.mark.parametrize(("bits", "dtype"), [(8, jg.uint8), (16, jg.int32), (32, jg.int64), (64, jg.int64)])
def test_unsigned_safetensors_give_their_integers(tmp_path, bits, dtype):
    library, path = pytest.importorskip("safetensors.numpy"), tmp_path / "tokens.safetensors"
    tokens = np.array([0, 1, min(2**bits, 2**63) - 1], f"uint{bits}")
    library.save_file({"tokens": tokens}, path)
    assert (jg.load(path)["tokens"].tolist(), jg.load(path)["tokens"].dtype) == (tokens.tolist(), dtype)
    np.testing.assert_array_equal(jg.load(path, return_numpy=True)["tokens"], tokens, strict=True)
    library.save_file({"hashes": np.array([2**63], "uint64")}, path)
    with pytest.raises(ValueError, match="'hashes' has the dtype U64"):
        jg.load(path)


def test_safetensors(tmp_path):
    library, path = pytest.importorskip("safetensors.numpy"), tmp_path / "weights.safetensors"
    state = {"t": jg.arange(6.0).reshape([2, 3]).T, "flag": jg.to_tensor(True), "none": jg.zeros([0], "int8")}
    jg.save(state, path)
    for loaded in (library.load_file(path), jg.load(path.rename(tmp_path / "renamed"), return_numpy=True)):
        assert loaded.keys() == state.keys()
        for key in state:
            np.testing.assert_array_equal(loaded[key], state[key].numpy(), strict=True)
    header = b'{"w":{"dtype":"BF16","shape":[],"data_offsets":[0,2]}}'
    content = len(header).to_bytes(8, "little") + header + b"\xc0\x3f"
    assert jg.load(io.BytesIO(content))["w"].tolist() == 1.5
    with pytest.raises(ValueError, match="truncated or damaged safetensors"):
        jg.load(io.BytesIO(content[:-1]))
    with pytest.raises(TypeError, match="'epoch' is a int"):
        jg.save({"epoch": 3}, path)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_no_code_is_run(tmp_path):
    folder = str(tmp_path / "made")
    for content, text in [
        (Calls(os.mkdir, (folder,)), "mkdir"),
        ({"w": [Calls(eval, (f"__import__('os').mkdir({folder!r})",))]}, "eval"),
        (np.array([1, "a"], object), "only numbers and strings"),
        (Calls(np.ndarray, ((1,), "O", b"\1" * 8)), "numpy.ndarray directly"),
    ]:
        with pytest.raises(ValueError, match=text):
            jg.load(io.BytesIO(pickle.dumps(content)))
    assert not os.path.exists(folder)


@pytest.mark.parametrize("name", ["paddle.pdparams", "numpy1-protocol2.pdparams"])
def test_every_truncation_is_reported_and_damage_never_escapes(name):
    content, chance, refused = (FIXTURES / name).read_bytes(), random.Random(0), 0
    for length in range(1, len(content)):
        with pytest.raises(ValueError, match="truncated"):
            jg.load(io.BytesIO(content[:length]))
    for as_text in (content.replace(b"\n", b"\r\n"), content.decode("latin1").encode(), b"\xef\xbb\xbf" + content):
        if as_text != content:
            with pytest.raises(ValueError, match="cannot load"):
                jg.load(io.BytesIO(as_text))
    for _ in range(500):
        damaged = bytearray(content)
        damaged[chance.randrange(len(content))] = chance.randrange(256)
        try:
            jg.load(io.BytesIO(damaged))
        except ValueError as error:
            assert str(error).startswith("cannot load")
            refused += 1
    assert refused > 100


def test_foreign_files_are_named(tmp_path):
    path = tmp_path / "model.pdparams"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", "")
    causes = {path.read_bytes(): "zip", b"": "empty", b"version https://git-lfs": "LFS", b"<html>": "neither.*<html>"}
    for content, cause in causes.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"model.pdparams.*{cause}"):
            jg.load(path)
    with pytest.raises(FileNotFoundError, match="did you mean .*model.pdparams"):
        jg.load(tmp_path / "model")


@pytest.mark.skipif(os.name == "nt", reason="it limits a file's size by a signal")
def test_a_failed_or_killed_save_leaves_the_previous_file(tmp_path):
    path = tmp_path / "new" / "model.pdparams"
    jg.save({"w": jg.ones([2])}, path)
    for content in ({"w": jg.zeros([2]), "f": lambda: 0}, network()):
        with pytest.raises((TypeError, ValueError), match="plain containers|state_dict"):
            jg.save(content, path)
    assert os.listdir(path.parent) == [path.name]
    dying = (
        "import jitgraph, resource, signal, sys; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); save = jitgraph.save;"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000));"
        "save({'w': jitgraph.zeros([9999])}, sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-B", "-c", dying, path]).returncode < 0
    assert jg.load(path)["w"].tolist() == [1, 1]


@pytest.mark.parametrize("suffix", [".pdopt", ".safetensors"])
@pytest.mark.parametrize("second", [lambda net: network(), copy.deepcopy])
@pytest.mark.parametrize("kind", [Momentum, RMSProp, Adam, AdamW])
def test_state_loads_into_a_second_copy(kind, second, suffix, tmp_path):
    net = network()
    optimizer = kind(0.1, parameters=net.parameters())
    step(net, optimizer, batch())
    jg.save(optimizer.state_dict(), tmp_path / f"state{suffix}")
    other = second(net)
    other.set_state_dict(net.state_dict())
    resumed = kind(0.1, parameters=other.parameters())
    resumed.set_state_dict(jg.load(tmp_path / f"state{suffix}"))
    step(net, optimizer, batch(1))
    step(other, resumed, batch(1))
    np.testing.assert_allclose(flat(other), flat(net), atol=1e-5)


def velocities(*entries):
    return {f"linear_{number}.w_0_velocity_0": np.full((size, size), number, "float32") for number, size in entries}


def matched(saved, *sizes):
    optimizer = Momentum(parameters=[nn.Linear(size, size, bias_attr=False).weight for size in sizes])
    optimizer.set_state_dict(saved)
    return [tensor.numpy().flat[0] for tensor in optimizer.state_dict().values()]


def test_matching_by_order_is_done_only_when_it_is_certain():
    a, b = 900_009, 900_010
    assert matched(velocities((a, 2), (b, 2)), 2, 2) == [a, b]
    assert matched(velocities((a, 2), (b, 4)), 2, 3, 4) == [a, 0, b]  # one never had a gradient
    assert matched(velocities((b, 3), (a, 2)), 2, 3) == [a, b]  # one had its first gradient late
    for saved in (velocities((a, 2)), velocities((b, 2), (a, 2)), velocities((a, 2), (b, 3))):
        with pytest.raises(ValueError, match="cannot be matched"):
            matched(saved, 2, 2)


def test_a_state_that_does_not_fit_changes_nothing():
    net = network()
    optimizer = Adam(parameters=net.parameters())
    step(net, optimizer, batch())
    state = {key: tensor.numpy() for key, tensor in optimizer.state_dict().items()}
    zeroed = {key: 0 * value for key, value in state.items()}
    for wrong, text in [(dict(list(zeroed.items())[:-1]), "lacks beta2_pow_acc"), (net.state_dict(), "not part of")]:
        with pytest.raises(ValueError, match=text):
            optimizer.set_state_dict(wrong)
    np.testing.assert_equal({key: tensor.numpy() for key, tensor in optimizer.state_dict().items()}, state)
