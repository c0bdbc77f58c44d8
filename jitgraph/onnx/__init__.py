"""Export to ONNX. It needs the onnx library: `pip install 'jitgraph[onnx]'`."""

from jitgraph.onnx._export import export

__all__ = ["export"]
