"""The models that saving, export and the command line are tried on."""

import numpy as np

import jitgraph as jg
from jitgraph import nn
from jitgraph.static import InputSpec


class Mlp(nn.Layer):
    shape = (6,)

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.LayerNorm(16), nn.Dropout(0.5), nn.Linear(16, 3))

    def forward(self, x):
        return nn.functional.softmax(self.body(x))


class Cnn(nn.Layer):
    shape = (2, 9, 8)

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(2, 4, 3, padding=1),
            nn.BatchNorm2D(4),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Conv2D(4, 6, 3, stride=2, padding=1, groups=2),
            nn.AvgPool2D(2, 1, padding=1),
            nn.AdaptiveAvgPool2D(2),
        )
        self.head = nn.Linear(24, 5)

    def forward(self, image):
        return self.head(self.features(image).flatten(1))


class Settle(nn.Layer):
    """Runs for as many steps as its input needs, and through either branch."""

    shape = (4,)

    def __init__(self):
        super().__init__()
        self.step = nn.Linear(4, 4)

    def forward(self, x):
        steps = jg.zeros([], "int64")
        while (x * x).sum() > 0.5:
            if x.mean() > 0:
                x = x * 0.7
            else:
                x = x * 0.5 + 0.05 * jg.tanh(self.step(x))
            steps = steps + 1
        return self.step(x), steps


class Residual(nn.Layer):
    """The residual of Burgers' equation, with a second derivative."""

    shape = (2,)

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(2, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 1))

    def forward(self, points):
        points.stop_gradient = False
        u = self.net(points)
        (slope,) = jg.grad(u, points, create_graph=True)
        (curvature,) = jg.grad(slope[:, :1], points, create_graph=True)
        return {"u": u, "residual": slope[:, 1:] + u * slope[:, :1] - 0.01 * curvature[:, :1]}


MODELS = [Mlp, Cnn, Settle, Residual]
BATCHES = (1, 7)


def make(kind):
    """A model in training mode, whose running statistics are no longer the initial ones, and its spec."""
    jg.seed(1)
    model = kind()
    model(jg.to_tensor(batch(kind, 4)))
    return model, [InputSpec([None, *kind.shape])]


def batch(kind, size):
    return np.random.default_rng(size).standard_normal((size, *kind.shape), np.float32) * 2


def flat(result):
    items = result.values() if isinstance(result, dict) else result if isinstance(result, tuple | list) else [result]
    return [np.asarray(item) for item in items]


def assert_close(got, wanted, tolerance=1e-5):
    """Within `tolerance` of the largest value."""
    for a, b in zip(flat(got), flat(wanted), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=0))
