"""`onnx.export` of whole models, checked by onnx and run on onnxruntime."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from export.models import BATCHES, MODELS, Mlp, Residual, Settle, assert_close, batch, make

import jitgraph as jg
from jitgraph import nn
from jitgraph.static import InputSpec


@pytest.fixture
def export(tmp_path):
    def to_session(target, spec, **options):
        jg.onnx.export(target, str(tmp_path / "net"), input_spec=spec, **options)
        onnx.checker.check_model(str(tmp_path / "net.onnx"), full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(str(tmp_path / "net.onnx"), settings)

    return to_session


def run(session, *arrays):
    return session.run(None, {item.name: array for item, array in zip(session.get_inputs(), arrays, strict=True)})


@pytest.mark.parametrize("kind", MODELS)
def test_models_match_eager(export, kind):
    model, spec = make(kind)
    session = export(model, spec)
    for size in BATCHES:
        assert_close(run(session, batch(kind, size)), model.eval()(jg.to_tensor(batch(kind, size))))


def test_names_sizes_and_control_flow_are_kept(export, tmp_path):
    session = export(make(Residual)[0], [InputSpec([None, 2], name="xt")])
    assert [(item.name, item.shape) for item in session.get_inputs()] == [("xt", ["n0", 2])]
    assert [(item.name, item.shape) for item in session.get_outputs()] == [("u", ["n0", 1]), ("residual", ["n0", 1])]
    export(*make(Settle))
    graph = onnx.load(tmp_path / "net.onnx").graph
    (loop,) = (node for node in graph.node if node.op_type == "Loop")
    assert "If" in [node.op_type for node in loop.attribute[0].g.node]
    assert {"step.weight", "step.bias"} <= {item.name for item in graph.initializer}


class Reader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(11, 8), nn.LSTM(8, 4, direction="bidirect")
        self.attend = nn.TransformerEncoderLayer(8, 2, 16)

    def forward(self, tokens):
        h = self.attend(self.lstm(self.embed(tokens))[0])
        return (*jg.topk(h.mean(1), 3), h.argmax(-1), h[h > 0])


def test_a_sequence_model_of_any_batch_and_length(export):
    jg.seed(0)
    model = Reader().eval()
    session = export(model, [InputSpec([None, None], "int64")])
    for shape in (1, 2), (3, 5):
        tokens = np.random.default_rng(0).integers(0, 11, shape)
        assert_close(run(session, tokens), model(jg.to_tensor(tokens)))


def test_a_gradient_through_a_loop(export):
    model, spec = make(Settle)

    def force(x):
        x.stop_gradient = False
        return jg.grad((model(x)[0] ** 2).sum(), x)[0]

    session = export(force, spec)
    for x in batch(Settle, 3), np.zeros((2, 4), np.float32):
        assert_close(run(session, x), force(jg.to_tensor(x)))


def test_a_loaded_program_and_a_later_opset(export, tmp_path):
    model, spec = make(Mlp)
    jg.jit.save(model, tmp_path / "saved", spec)
    session = export(jg.jit.load(tmp_path / "saved"), spec, opset_version=21)
    assert_close(run(session, batch(Mlp, 2)), model.eval()(jg.to_tensor(batch(Mlp, 2))))
    with pytest.raises(ValueError, match="opsets 18 to"):
        export(model, spec, opset_version=11)


def test_an_op_that_onnx_lacks_is_named_with_its_line(export, tmp_path):
    def factor(x):
        return jg.linalg.cholesky(x)

    with pytest.raises(NotImplementedError, match=r"(?s)`cholesky`.*test_onnx_export.py:\d+:  return jg.linalg"):
        export(factor, [InputSpec([3, 3])])
    with pytest.raises(NotImplementedError, match="draws random numbers"):
        export(lambda x: x + jg.rand([3]), [InputSpec([3])])
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install 'jitgraph\[onnx\]'"):
        jg.onnx.export(jg.tanh, tmp_path / "net", [InputSpec([1])])
