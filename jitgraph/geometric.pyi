# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph._tensor.segments import segment_max as segment_max
from jitgraph._tensor.segments import segment_mean as segment_mean
from jitgraph._tensor.segments import segment_min as segment_min
from jitgraph._tensor.segments import segment_sum as segment_sum
from jitgraph._tensor.segments import send_u_recv as send_u_recv
from jitgraph._tensor.segments import send_ue_recv as send_ue_recv
from jitgraph._tensor.segments import send_uv as send_uv
__all__ = ['segment_max', 'segment_mean', 'segment_min', 'segment_sum', 'send_u_recv', 'send_ue_recv', 'send_uv']
