# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph.vision._deformable import DeformConv2D as DeformConv2D
from jitgraph.vision._boxes import RoIAlign as RoIAlign
from jitgraph.vision._deformable import deform_conv2d as deform_conv2d
from jitgraph.vision._boxes import nms as nms
from jitgraph.vision._boxes import roi_align as roi_align
__all__ = ['DeformConv2D', 'RoIAlign', 'deform_conv2d', 'nms', 'roi_align']
