"""Activation layers. Each applies the function of the same name in `functional`."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph._core.tensor import Tensor
from jitgraph.nn import functional as F
from jitgraph.nn._initializers import Constant
from jitgraph.nn._layer import Layer, describe
from jitgraph.nn._parameters import Attr
from jitgraph.nn._stateless import layer_of

api = Section("Activations", "jitgraph.nn")

ReLU = api(layer_of("ReLU", F.relu))
ReLU6 = api(layer_of("ReLU6", F.relu6))
LeakyReLU = api(layer_of("LeakyReLU", F.leaky_relu))
ThresholdedReLU = api(layer_of("ThresholdedReLU", F.thresholded_relu))
ELU = api(layer_of("ELU", F.elu))
CELU = api(layer_of("CELU", F.celu))
SELU = api(layer_of("SELU", F.selu))
GELU = api(layer_of("GELU", F.gelu))
Sigmoid = api(layer_of("Sigmoid", F.sigmoid))
Tanh = api(layer_of("Tanh", F.tanh))
Silu = api(aliases="SiLU")(layer_of("Silu", F.silu))
Swish = api(layer_of("Swish", F.swish))
Mish = api(layer_of("Mish", F.mish))
Softplus = api(layer_of("Softplus", F.softplus))
LogSigmoid = api(layer_of("LogSigmoid", F.log_sigmoid))
Softsign = api(layer_of("Softsign", F.softsign))
Hardtanh = api(layer_of("Hardtanh", F.hardtanh))
Hardsigmoid = api(layer_of("Hardsigmoid", F.hardsigmoid, settings=""))
Hardswish = api(layer_of("Hardswish", F.hardswish))
Hardshrink = api(layer_of("Hardshrink", F.hardshrink))
Softshrink = api(layer_of("Softshrink", F.softshrink))
Tanhshrink = api(layer_of("Tanhshrink", F.tanhshrink))
GLU = api(layer_of("GLU", F.glu))
Maxout = api(layer_of("Maxout", F.maxout))
Softmax = api(layer_of("Softmax", F.softmax, settings="axis"))
LogSoftmax = api(layer_of("LogSoftmax", F.log_softmax, settings="axis"))


@api
class PReLU(Layer):
    """`LeakyReLU` with `num_parameters` learned slopes, one or one for each channel, that start at `init`."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_parameters, self._init = num_parameters, init
        self._weight_attr, self._data_format = weight_attr, data_format
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)

    def extra_repr(self) -> str:
        return describe(num_parameters=self._weight.shape[0], data_format=self._data_format)
