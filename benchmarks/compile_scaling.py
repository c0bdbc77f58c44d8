"""The first call of a training step, for models of growing depth, with an empty cache."""

import os
import tempfile
import time

import jitgraph as jg
from jitgraph import nn

MODELS = {
    "mlp": lambda depth: [layer for _ in range(depth) for layer in (nn.Linear(64, 64), nn.Tanh())],
    "transformer": lambda depth: [nn.TransformerEncoderLayer(64, 4, 128) for _ in range(depth // 10)],
}


def first_call(layers):
    net = nn.Sequential(*layers)
    optimizer = jg.optimizer.Adam(parameters=net.parameters())

    @jg.to_static(full_graph=True)
    def step(x):
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    with tempfile.TemporaryDirectory() as os.environ["JITGRAPH_CACHE_DIR"]:
        start = time.perf_counter()
        step(jg.randn([8, 16, 64]))
        return time.perf_counter() - start


for name, make in MODELS.items():
    first_call(make(10))  # pays for imports and for the source rewrite, which would flatter the ratio
    shallow, deep = (min(first_call(make(depth)) for _ in range(2)) for depth in (20, 200))
    print(f"{name}: {shallow:.2f} s, and {deep:.2f} s at ten times the depth ({deep / shallow:.1f}x)")
