"""Paddle's choice of compiler passes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class BuildStrategy:
    """Which of Paddle's passes `to_static` should run. None of them changes a result.

    jitgraph always fuses and plans memory, so it accepts any choice, and the choice changes nothing.
    """

    allow_cuda_graph_capture: bool = False
    build_cinn_pass: bool = False
    cache_runtime_context: bool = False
    debug_graphviz_path: str = ""
    enable_addto: bool = False
    enable_auto_fusion: bool = False
    enable_backward_optimizer_op_deps: bool = True
    enable_inplace: bool = True
    fuse_adamw: bool = False
    fuse_all_optimizer_ops: bool = False
    fuse_all_reduce_ops: bool = True
    fuse_bn_act_ops: bool = False
    fuse_bn_add_act_ops: bool = True
    fuse_broadcast_ops: bool = True
    fuse_dot_product_attention: bool = False
    fuse_elewise_add_act_ops: bool = False
    fuse_gemm_epilogue: bool = False
    fuse_relu_depthwise_conv: bool = False
    fuse_resunit: bool = False
    fused_attention: bool = False
    fused_feedforward: bool = False
    memory_optimize: bool | None = None
    sequential_run: bool = False
