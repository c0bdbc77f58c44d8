"""Pooling layers."""

from __future__ import annotations

from jitgraph._api import Section
from jitgraph.nn import functional as F
from jitgraph.nn._stateless import layer_of

api = Section("Pooling", "jitgraph.nn")

MaxPool1D = api(layer_of("MaxPool1D", F.max_pool1d, prefix=""))
MaxPool2D = api(layer_of("MaxPool2D", F.max_pool2d, prefix=""))
MaxPool3D = api(layer_of("MaxPool3D", F.max_pool3d, prefix=""))
AvgPool1D = api(layer_of("AvgPool1D", F.avg_pool1d, prefix=""))
AvgPool2D = api(layer_of("AvgPool2D", F.avg_pool2d, prefix=""))
AvgPool3D = api(layer_of("AvgPool3D", F.avg_pool3d, prefix=""))
AdaptiveAvgPool1D = api(layer_of("AdaptiveAvgPool1D", F.adaptive_avg_pool1d, prefix=""))
AdaptiveAvgPool2D = api(layer_of("AdaptiveAvgPool2D", F.adaptive_avg_pool2d))
AdaptiveAvgPool3D = api(layer_of("AdaptiveAvgPool3D", F.adaptive_avg_pool3d))
AdaptiveMaxPool1D = api(layer_of("AdaptiveMaxPool1D", F.adaptive_max_pool1d, prefix=""))
AdaptiveMaxPool2D = api(layer_of("AdaptiveMaxPool2D", F.adaptive_max_pool2d))
AdaptiveMaxPool3D = api(layer_of("AdaptiveMaxPool3D", F.adaptive_max_pool3d))


MaxUnPool1D = api(layer_of("MaxUnPool1D", F.max_unpool1d, inputs=2, prefix=""))
MaxUnPool2D = api(layer_of("MaxUnPool2D", F.max_unpool2d, inputs=2, prefix=""))
MaxUnPool3D = api(layer_of("MaxUnPool3D", F.max_unpool3d, inputs=2, prefix=""))
