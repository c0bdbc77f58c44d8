"""`jit.save` and `jit.load`."""

import copy
import dataclasses
import hashlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from export.models import BATCHES, MODELS, Cnn, Mlp, Residual, Settle, assert_close, batch, flat, make
from hypothesis import given, settings
from hypothesis import strategies as st

import jitgraph as jg
from jitgraph import nn
from jitgraph.static import InputSpec

FIXTURE = Path(__file__).parent / "fixtures" / "version1.jitgraph"
VECTOR = InputSpec([None])


@pytest.fixture
def reload(tmp_path):
    def through_a_file(target, spec=None):
        jg.jit.save(target, tmp_path / "net", spec)
        return jg.jit.load(tmp_path / "net")

    return through_a_file


def test_models_match_eager_in_a_new_process_without_their_source(tmp_path):
    wanted = {}
    for kind in MODELS:
        model, spec = make(kind)
        jg.jit.save(model, str(tmp_path / kind.__name__), spec)
        assert model.training
        for size in BATCHES:
            np.save(tmp_path / f"{kind.__name__}-{size}.npy", batch(kind, size))
            wanted[f"{kind.__name__}-{size}"] = model.eval()(jg.to_tensor(batch(kind, size)))
    script = """if True:
        import sys, numpy as np, jitgraph as jg
        for name in sys.argv[1:]:
            out = jg.jit.load(name.split("-")[0])(jg.to_tensor(np.load(name + ".npy")))
            np.savez(name, *(out.values() if isinstance(out, dict) else out if isinstance(out, tuple) else [out]))
    """
    subprocess.run([sys.executable, "-c", script, *wanted], cwd=tmp_path, check=True)
    for name, result in wanted.items():
        assert_close(dict(np.load(tmp_path / f"{name}.npz")), result)


@pytest.mark.parametrize("kind", [Cnn, Settle, Residual])
@pytest.mark.parametrize("compiled", [False, True])
def test_fine_tuning_follows_the_original(reload, kind, compiled):
    model, spec = make(kind)
    loaded = reload(model, spec)
    assert list(loaded.state_dict()) == list(model.state_dict())
    assert [name for name, _ in loaded.named_parameters()] == [name for name, _ in model.named_parameters()]
    before = [parameter.numpy() for parameter in loaded.parameters()]
    for net in (model.eval(), loaded):
        optimizer = jg.optimizer.SGD(0.05, parameters=net.parameters())

        def step(x, net=net, optimizer=optimizer):
            out = net(x)
            out = out["residual"] if kind is Residual else out[0] if kind is Settle else out
            ((out - 1) ** 2).mean().backward()
            optimizer.step()
            optimizer.clear_grad()

        if compiled and net is loaded:
            step = jg.to_static(step, full_graph=True)
        for _ in range(2):
            step(jg.to_tensor(batch(kind, 3)))
    assert_close(loaded.state_dict(), model.state_dict(), 1e-4)
    assert any((old != new.numpy()).any() for old, new in zip(before, loaded.parameters()))


def test_gradients_of_any_order(reload):
    def series(x):
        while x.abs().max() > 0.5:
            x = nn.functional.softplus(x) * jg.sin(x) * 0.5
        return x

    def third(function):
        y = function(x := jg.to_tensor([1.5, -0.8, 0.0], "float64", stop_gradient=False))
        for _ in range(3):
            (y,) = jg.grad(y.sum(), x, create_graph=True)
        return y

    assert_close(third(reload(series, [InputSpec([None], "float64")])), third(series), 1e-10)


def test_no_grad_inside_is_kept_and_outside_is_not(reload):
    def scaled(x):
        with jg.no_grad():
            scale = x * 2
        return x * scale + x.detach()

    with jg.no_grad():
        loaded = reload(scaled, [jg.ones([2])])
    x = jg.to_tensor([1.0, 3.0], stop_gradient=False)
    assert jg.grad(loaded(x), x)[0].tolist() == [2, 6]


def test_structures_keywords_and_fixed_values(reload):
    def mix(pair, scale, options):
        return {"sum": pair[0] + pair[1] * scale, "rest": [options["bias"], (None, "text", 3)]}

    loaded = reload(mix, [[VECTOR, VECTOR], 2, {"bias": InputSpec([], "int32")}])
    pair, options = [jg.ones([2]), jg.to_tensor([1.0, 2.0])], {"bias": jg.to_tensor(7, "int32")}
    for out in loaded(pair, options), loaded(pair, 2, options), loaded(options=options, pair=pair):
        assert out["sum"].tolist() == [3, 5] and out["rest"][0].item() == 7 and out["rest"][1] == (None, "text", 3)
    with pytest.raises(ValueError, match="saved for scale=2, but got 3"):
        loaded(pair, 3, options)
    with pytest.raises(TypeError, match="pair must be a list of 2"):
        loaded(pair[:1], options)
    with pytest.raises(TypeError, match="cannot be called with 1 positional"):
        loaded(pair)


def test_each_call_of_a_loaded_program_is_counted(reload):
    loaded, x = reload(lambda x: x.tanh(), [VECTOR]), jg.ones([3])
    before = jg.jit.stats().native_calls
    loaded(x)
    jg.to_static(lambda x: loaded(loaded(x)), full_graph=True)(x)
    assert jg.jit.stats().native_calls == before + 2


def test_inputs_are_checked(reload):
    loaded = reload(*make(Mlp))
    with pytest.raises(ValueError, match=r"Mlp was saved for x: float32\[None, 6\], but got float32\[2, 5\]"):
        loaded(jg.ones([2, 5]))
    with pytest.raises(TypeError, match=r"but got float64\[2, 6\]"):
        loaded(jg.ones([2, 6], "float64"))
    assert loaded(jg.ones([0, 6])).shape == [0, 3]


def test_run_time_errors_keep_their_type_and_line(reload):
    loaded = reload(lambda x, i: x[i], [VECTOR, InputSpec([], "int64")])
    with pytest.raises(IndexError, match="(?s)out of range.*test_saving.py"):
        loaded(jg.ones([2]), jg.to_tensor(2))


def test_shared_frozen_unused_and_unregistered_tensors(reload):
    class Odd(nn.Layer):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.unused = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(1, 1)
            self.second.weight = self.first.weight
            self.first.bias.trainable = False
            self.offset, self.table = jg.to_tensor([1.0, 2.0]), np.arange(20, dtype=np.float32)

        def forward(self, x):
            return self.second(self.first(x)) + self.offset + jg.to_tensor(self.table).sum()

    model, x = Odd(), jg.ones([1, 2])
    loaded = reload(model, [x])
    assert list(loaded.state_dict()) == list(model.state_dict())
    assert loaded.second.weight is loaded.first.weight and not loaded.first.bias.trainable
    assert_close(loaded(x), model(x))
    twin, other = copy.deepcopy(loaded), Odd()
    twin.set_state_dict(other.state_dict())
    assert_close(twin(x), other(x))
    assert_close(loaded(x), model(x))


def test_a_function_keeps_the_layer_that_it_calls(reload):
    net, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), jg.ones([1, 2])
    loaded = reload(lambda x: net(x) * 2, [x])
    assert sorted(loaded.state_dict()) == ["net.0.bias", "net.0.weight"]
    assert_close(loaded(x), net(x) * 2)


def test_a_loaded_program_can_be_saved_again(reload):
    model, spec = make(Settle)
    x = jg.to_tensor(batch(Settle, 2))
    assert_close(reload(reload(model, spec), spec)(x), model(x))


def test_the_spec_may_come_from_to_static(reload):
    model, spec = make(Mlp)
    x = jg.to_tensor(batch(Mlp, 2))
    wanted = model.eval()(x)
    with pytest.raises(ValueError, match="give input_spec"):
        reload(model)
    assert_close(reload(jg.to_static(copy.deepcopy(model), spec))(x), wanted)
    jg.to_static(model)(x)
    assert_close(reload(model)(x), wanted)


def test_random_numbers_stay_random_and_follow_the_seed(reload):
    loaded, draws = reload(lambda x: x + jg.rand(x.shape), [VECTOR]), []
    for seed in (3, None, 3):
        if seed:
            jg.seed(seed)
        draws.append(loaded(jg.zeros([8])).tolist())
    assert draws[0] == draws[2] != draws[1] and not loaded.state_dict()


def noisy(x):
    print(end="")
    jg.randn([2])
    return x + jg.rand(x.shape) if x.sum() > 0 else x * jg.randn(x.shape)


@pytest.mark.filterwarnings("ignore:.*is saved without this")
@pytest.mark.parametrize("wrapper", [lambda f: f, jg.to_static, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_loaded_program_draws_what_the_original_would(reload, wrapper):
    def draws(function):
        jg.seed(5)
        return [function(jg.full([8], sign)).numpy() for sign in (1.0, -1.0, 1.0)] + [jg.rand([8]).numpy()]

    np.testing.assert_allclose(draws(wrapper(reload(noisy, [VECTOR]))), draws(noisy), rtol=1e-5)


def test_a_file_of_version_3_opens_and_moves_the_generator():
    """The fixture is `x + rand([2])`."""
    loaded = jg.jit.load(FIXTURE.with_name("version3.jitgraph"))
    jg.seed(1)
    expected = [jg.rand([2]).tolist() for _ in range(2)]
    jg.seed(1)
    assert [loaded(jg.zeros([2])).tolist(), jg.rand([2]).tolist()] == expected


def test_a_random_program_of_version_2_draws_anew_and_follows_the_seed():
    """The fixture is `x + rand([2])`."""
    loaded, draws = jg.jit.load(FIXTURE.with_name("version2_random.jitgraph")), []
    for _ in range(2):
        jg.seed(1)
        draws += [loaded(jg.zeros([2])).tolist() for _ in range(2)]
    assert draws[:2] == draws[2:] and draws[0] != draws[1]


def test_writes_are_never_dropped_silently(reload):
    total, log = jg.zeros([]), nn.Layer()

    def accumulate(x):
        return total.add_(x.sum()) * 1

    def remember(x):
        log.last = x * 2
        return x

    with pytest.raises(jg.jit.CompileError, match="writes to `total`"):
        reload(accumulate, [VECTOR])
    with pytest.warns(UserWarning, match="writes to `last`.*only computes its outputs"):
        reload(remember, [VECTOR])
    assert total.item() == 0


def test_python_in_the_backward_pass_is_never_dropped_silently(reload):
    class Sign(jg.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: jg.sign(x))
        backward = staticmethod(lambda ctx, grad: grad)

    def hooked(x):
        (y := x * 2).register_hook(lambda grad: -grad)
        return y + 1

    with pytest.warns(UserWarning, match=r"test_saving.py:\d+: .* without the backward of a PyLayer"):
        y = reload(lambda x: Sign.apply(x) * 2, [VECTOR])(jg.to_tensor([-3.0], stop_gradient=False))
    assert y.item() == -2
    with pytest.raises(NotImplementedError, match="Sign was not saved"):
        y.backward()
    with pytest.warns(UserWarning, match="without a hook"):
        reload(hooked, [VECTOR])


def test_prints_are_left_out_with_a_warning(reload, capsys):
    def chatty(x):
        if x.sum() > 0:
            print("positive", x)
        return x + 1

    with pytest.warns(UserWarning, match=r"test_saving.py:\d+: chatty is saved without this `print`"):
        assert reload(chatty, [VECTOR])(jg.ones([1])).item() == 2
    assert not capsys.readouterr().out


def test_records_come_back_as_dicts(reload):
    record = dataclasses.make_dataclass("Record", ["total", "label"])
    out = reload(lambda x: record(x.sum(), "sum"), [VECTOR])(jg.ones([3]))
    assert (out["total"].item(), out["label"]) == (3, "sum")


def test_forward_hooks_are_part_of_the_program(reload):
    net, x = nn.Linear(2, 2), jg.ones([1, 2])
    net.register_forward_post_hook(lambda layer, inputs, output: output * 3)
    assert_close(reload(net, [x])(x), net(x))


def test_a_failed_save_leaves_the_old_file(reload, tmp_path, monkeypatch):
    reload(lambda x: x + 1, [VECTOR])
    with pytest.raises(jg.jit.CompileError, match=r"(?s)call to Python.*test_saving.py"):
        reload(lambda x: x * np.median(x.numpy()), [VECTOR])
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        reload(lambda x: x + 2, [VECTOR])
    assert os.listdir(tmp_path) == ["net.jitgraph"]
    assert jg.jit.load(tmp_path / "net.jitgraph")(jg.zeros([1])).item() == 1


def test_mistaken_arguments(tmp_path):
    with pytest.raises(ValueError, match="must end in a name"):
        jg.jit.save(jg.tanh, f"{tmp_path}/", [VECTOR])
    with pytest.raises(TypeError, match="no option 'output_spec'"):
        jg.jit.save(jg.tanh, tmp_path / "f", [VECTOR], output_spec=[1])
    with pytest.raises(FileNotFoundError, match="absent.jitgraph"):
        jg.jit.load(tmp_path / "absent")


def test_version_1_still_loads():
    """The fixture doubles `x @ weight + bias` until its sum reaches 100."""
    loaded = jg.jit.load(FIXTURE)
    assert {key: value.tolist() for key, value in loaded.state_dict().items()} == {
        "fc.weight": [[1, 2], [3, 4]],
        "fc.bias": [0.5, -0.5],
    }
    assert flat(loaded(jg.to_tensor([[1.0, 1.0]])))[0].tolist() == [[72, 88]]
    assert flat(loaded(jg.full([2, 2], 10.0)))[0].tolist() == [[40.5, 59.5]] * 2


def _resealed(old, new):
    """The fixture with an edit, and a checksum that fits it."""
    first, _, body = FIXTURE.read_bytes().split(b"\n", 2)
    assert old in body
    body = body.replace(old, new, 1)
    return b"\n".join([first, f"{len(body)} {hashlib.sha256(body).hexdigest()}".encode(), body])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda good: b"", "truncated"),
        (lambda good: good[:30], "truncated"),
        (lambda good: good[:-1], r"truncated: it has \d+ of its \d+ bytes"),
        (lambda good: good + b"\n", "checksum"),
        (lambda good: good[:-1] + b"?", "checksum"),
        (lambda good: good.replace(b"program 1", b"program 4", 1), "version, 4, is newer"),
        (lambda good: b'{"base_code":{"magic":"pir","trainable":true,"version":4}}', "Paddle's own"),
        (lambda good: b"\n\xd4\x0f\x08\x00\x10\xff\xff\xff\xff", "Paddle's own"),
        (lambda good: pickle.dumps({}), "pickle"),
        (lambda good: b"hello", "not a program"),
        (lambda good: _resealed(b"matmul(", b"system("), r"line \d+: there is no op 'system'"),
        (lambda good: _resealed(b"= matmul(", b"= add("), "program is not valid"),
        (lambda good: _resealed(b'"shape": [2, 2]', b'"shape": [4]'), r"is not a float32\[2, 2\]"),
        (lambda good: _resealed(b'"shape": [2, 2]', b'"shape": [9999999999, 9]'), "header is not valid"),
        (lambda good: _resealed(b'"float32"', b'"object"'), "header is not valid"),
    ],
)
def test_unsound_files_name_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.jitgraph").write_bytes(content(FIXTURE.read_bytes()))
    with pytest.raises(ValueError, match=f"cannot load .*bad.jitgraph: .*{cause}"):
        jg.jit.load(tmp_path / "bad")


def test_paddles_files_are_recognised_by_their_prefix(tmp_path):
    (tmp_path / "net.json").write_text('{"base_code":{"magic":"pir"}}')
    with pytest.raises(ValueError, match="net.json: it is one of Paddle's own"):
        jg.jit.load(tmp_path / "net")


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(position=st.integers(0, 10_000), flip=st.integers(1, 255))
def test_no_altered_byte_goes_unnoticed(tmp_path_factory, position, flip):
    content = bytearray(FIXTURE.read_bytes())
    content[position % len(content)] ^= flip
    (path := tmp_path_factory.getbasetemp() / "altered.jitgraph").write_bytes(content)
    with pytest.raises(ValueError, match="cannot load"):
        jg.jit.load(path)
