"""Errors and programs name a layer by its path."""

import dataclasses
import re

import pytest

import jitgraph as jg
from jitgraph import nn
from jitgraph.ir.text.parser import parse


class Model(nn.Layer):
    def __init__(self, last=None):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), 3)
        if last:
            self.encoder.layers[2].linear1 = last

    def forward(self, x):
        return self.encoder(x)

    def loss(self, x):
        return self.encoder(x).sum()


def notes_of(function, error=ValueError):
    with pytest.raises(error) as caught:
        function(jg.ones([1, 2, 4]))
    return [note for note in caught.value.__notes__ if "in the layer" in note]


@pytest.mark.parametrize(
    "entry",
    [
        lambda model: model,
        lambda model: model.loss,
        jg.to_static,
        jg.to_static(full_graph=True),
        lambda model: jg.to_static(lambda x: model(x), full_graph=True),
        lambda model: jg.to_static(model).forward.program,
    ],
)
def test_a_shape_error(entry):
    assert notes_of(entry(Model(nn.Linear(5, 8)))) == ["  in the layer encoder.layers.2.linear1 (Linear)"]


def test_an_exception_that_is_frozen():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        pass

    class Raising(nn.Layer):
        def forward(self, x):
            raise Frozen

    try:
        Model(Raising())(jg.ones([1, 2, 4]))
    except Frozen as error:
        notes = error.__notes__
    assert notes == ["  in the layer encoder.layers.2.linear1 (Raising)"]


def test_a_refusal():
    class Peeking(nn.Layer):
        def forward(self, x):
            return eval("x")

    with pytest.raises(jg.jit.CompileError, match="in the layer encoder.layers.2.linear1"):
        jg.to_static(Model(Peeking()), full_graph=True)(jg.ones([1, 2, 4]))


def test_a_fault_of_a_running_program():
    net = jg.to_static(nn.Sequential(nn.Sequential(nn.Embedding(3, 2))), full_graph=True)
    with pytest.raises((ValueError, IndexError), match=r"at .* in 0\.0"):
        net(jg.to_tensor([3]))


def test_the_ir_has_layers_and_passes_and_reads_back():
    model = Model()
    text = str(jg.to_static(lambda x: model(x).sum().backward()).program(jg.ones([1, 2, 4])))
    assert re.search(r"matmul.*# test_layer_paths.py:\d+ in model.encoder.layers.2.linear1\n", text)
    assert re.search(r"matmul.*# test_layer_paths.py:\d+ in model.encoder.layers.2.linear1, backward\n", text)
    places = {(node.location.layer, node.location.is_backward) for node in parse(text).walk() if node.location}
    assert {("model.encoder.layers.0.norm1", False), ("model.encoder.layers.0.norm1", True), ("", False)} <= places
