# Written by scripts/generate_api.py from the `@api` declarations.
import builtins
from jitgraph._arguments import AsInexact, DTypeLike, FloatTensor
from jitgraph._core.tensor import Tensor

from jitgraph.nn.functional._pooling import adaptive_avg_pool1d as adaptive_avg_pool1d
from jitgraph.nn.functional._pooling import adaptive_avg_pool2d as adaptive_avg_pool2d
from jitgraph.nn.functional._pooling import adaptive_avg_pool3d as adaptive_avg_pool3d
from jitgraph.nn.functional._pooling import adaptive_max_pool1d as adaptive_max_pool1d
from jitgraph.nn.functional._pooling import adaptive_max_pool2d as adaptive_max_pool2d
from jitgraph.nn.functional._pooling import adaptive_max_pool3d as adaptive_max_pool3d
from jitgraph.nn.functional._warping import affine_grid as affine_grid
from jitgraph.nn.functional._dropout import alpha_dropout as alpha_dropout
from jitgraph.nn.functional._pooling import avg_pool1d as avg_pool1d
from jitgraph.nn.functional._pooling import avg_pool2d as avg_pool2d
from jitgraph.nn.functional._pooling import avg_pool3d as avg_pool3d
from jitgraph.nn.functional._norms import batch_norm as batch_norm
from jitgraph.nn.functional._linear import bilinear as bilinear
from jitgraph.nn.functional._losses import binary_cross_entropy as binary_cross_entropy
from jitgraph.nn.functional._losses import binary_cross_entropy_with_logits as binary_cross_entropy_with_logits
from jitgraph.nn.functional._activations import celu as celu
from jitgraph.nn.functional._shuffles import channel_shuffle as channel_shuffle
from jitgraph.nn.functional._conv import conv1d as conv1d
from jitgraph.nn.functional._conv import conv1d_transpose as conv1d_transpose
from jitgraph.nn.functional._conv import conv2d as conv2d
from jitgraph.nn.functional._conv import conv2d_transpose as conv2d_transpose
from jitgraph.nn.functional._conv import conv3d as conv3d
from jitgraph.nn.functional._conv import conv3d_transpose as conv3d_transpose
from jitgraph.nn.functional._embedding_losses import cosine_embedding_loss as cosine_embedding_loss
from jitgraph.nn.functional._linear import cosine_similarity as cosine_similarity
from jitgraph.nn.functional._class_losses import cross_entropy as cross_entropy
from jitgraph.nn.functional._ctc import ctc_loss as ctc_loss
from jitgraph._tensor.diagonals import diag_embed as diag_embed
from jitgraph.nn.functional._class_losses import dice_loss as dice_loss
from jitgraph.nn.functional._dropout import dropout as dropout
from jitgraph.nn.functional._dropout import dropout2d as dropout2d
from jitgraph.nn.functional._dropout import dropout3d as dropout3d
from jitgraph.nn.functional._activations import elu as elu
def elu_(x: FloatTensor, alpha: builtins.float = 1.0, name: builtins.str | None = None) -> Tensor: """`elu`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._ids import embedding as embedding
from jitgraph.nn.functional._patches import fold as fold
from jitgraph.nn.functional._losses import gaussian_nll_loss as gaussian_nll_loss
from jitgraph.nn.functional._activations import gelu as gelu
from jitgraph.nn.functional._activations import glu as glu
from jitgraph.nn.functional._warping import grid_sample as grid_sample
from jitgraph.nn.functional._norms import group_norm as group_norm
from jitgraph.nn.functional._activations import gumbel_softmax as gumbel_softmax
from jitgraph.nn.functional._activations import hardshrink as hardshrink
from jitgraph.nn.functional._activations import hardsigmoid as hardsigmoid
from jitgraph.nn.functional._activations import hardswish as hardswish
from jitgraph.nn.functional._activations import hardtanh as hardtanh
def hardtanh_(x: FloatTensor, min: builtins.float = -1.0, max: builtins.float = 1.0, name: builtins.str | None = None) -> Tensor: """`hardtanh`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._embedding_losses import hinge_embedding_loss as hinge_embedding_loss
from jitgraph.nn.functional._norms import instance_norm as instance_norm
from jitgraph.nn.functional._resize import interpolate as interpolate
from jitgraph.nn.functional._losses import kl_div as kl_div
from jitgraph.nn.functional._losses import l1_loss as l1_loss
from jitgraph.nn.functional._class_losses import label_smooth as label_smooth
from jitgraph.nn.functional._norms import layer_norm as layer_norm
from jitgraph.nn.functional._activations import leaky_relu as leaky_relu
def leaky_relu_(x: FloatTensor, negative_slope: builtins.float = 0.01, name: builtins.str | None = None) -> Tensor: """`leaky_relu`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._linear import linear as linear
from jitgraph.nn.functional._norms import local_response_norm as local_response_norm
from jitgraph.nn.functional._losses import log_loss as log_loss
from jitgraph.nn.functional._activations import log_sigmoid as log_sigmoid
from jitgraph.nn.functional._activations import log_softmax as log_softmax
from jitgraph.nn.functional._activations import log_sigmoid as _logsigmoid
logsigmoid = _logsigmoid
from jitgraph.nn.functional._losses import margin_ranking_loss as margin_ranking_loss
from jitgraph.nn.functional._pooling import max_pool1d as max_pool1d
from jitgraph.nn.functional._pooling import max_pool2d as max_pool2d
from jitgraph.nn.functional._pooling import max_pool3d as max_pool3d
from jitgraph.nn.functional._patches import max_unpool1d as max_unpool1d
from jitgraph.nn.functional._patches import max_unpool2d as max_unpool2d
from jitgraph.nn.functional._patches import max_unpool3d as max_unpool3d
from jitgraph.nn.functional._activations import maxout as maxout
from jitgraph.nn.functional._activations import mish as mish
from jitgraph.nn.functional._losses import mse_loss as mse_loss
from jitgraph.nn.functional._losses import multi_label_soft_margin_loss as multi_label_soft_margin_loss
from jitgraph.nn.functional._class_losses import nll_loss as nll_loss
from jitgraph.nn.functional._linear import normalize as normalize
from jitgraph.nn.functional._embedding_losses import npair_loss as npair_loss
from jitgraph.nn.functional._ids import one_hot as one_hot
from jitgraph.nn.functional._padding import pad as pad
from jitgraph.nn.functional._linear import pairwise_distance as pairwise_distance
from jitgraph.nn.functional._shuffles import pixel_shuffle as pixel_shuffle
from jitgraph.nn.functional._shuffles import pixel_unshuffle as pixel_unshuffle
from jitgraph.nn.functional._losses import poisson_nll_loss as poisson_nll_loss
from jitgraph.nn.functional._activations import prelu as prelu
from jitgraph.nn.functional._activations import relu as relu
from jitgraph.nn.functional._activations import relu6 as relu6
def relu_(x: FloatTensor, name: builtins.str | None = None) -> Tensor: """`relu`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._norms import rms_norm as rms_norm
from jitgraph.nn.functional._attention import scaled_dot_product_attention as scaled_dot_product_attention
from jitgraph.nn.functional._activations import selu as selu
from jitgraph.nn.functional._ids import sequence_mask as sequence_mask
from jitgraph.nn.functional._activations import sigmoid as sigmoid
from jitgraph.nn.functional._losses import sigmoid_focal_loss as sigmoid_focal_loss
from jitgraph.nn.functional._activations import silu as silu
from jitgraph.nn.functional._losses import smooth_l1_loss as smooth_l1_loss
from jitgraph.nn.functional._losses import soft_margin_loss as soft_margin_loss
from jitgraph.nn.functional._activations import softmax as softmax
def softmax_(x: Tensor, axis: builtins.int = -1, dtype: DTypeLike | None = None, name: builtins.str | None = None) -> Tensor: """`softmax`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._class_losses import softmax_with_cross_entropy as softmax_with_cross_entropy
from jitgraph.nn.functional._activations import softplus as softplus
from jitgraph.nn.functional._activations import softshrink as softshrink
from jitgraph.nn.functional._activations import softsign as softsign
from jitgraph.nn.functional._losses import square_error_cost as square_error_cost
from jitgraph.nn.functional._activations import swish as swish
from jitgraph.nn.functional._activations import tanh as tanh
def tanh_(x: AsInexact, name: builtins.str | None = None) -> Tensor: """`tanh`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._activations import tanhshrink as tanhshrink
from jitgraph.nn.functional._shuffles import temporal_shift as temporal_shift
from jitgraph.nn.functional._activations import thresholded_relu as thresholded_relu
def thresholded_relu_(x: FloatTensor, threshold: builtins.float = 1.0, value: builtins.float = 0.0, name: builtins.str | None = None) -> Tensor: """`thresholded_relu`, with the same arguments, stored in `x`."""
from jitgraph.nn.functional._embedding_losses import triplet_margin_loss as triplet_margin_loss
from jitgraph.nn.functional._patches import unfold as unfold
from jitgraph.nn.functional._resize import upsample as upsample
__all__ = ['adaptive_avg_pool1d', 'adaptive_avg_pool2d', 'adaptive_avg_pool3d', 'adaptive_max_pool1d', 'adaptive_max_pool2d', 'adaptive_max_pool3d', 'affine_grid', 'alpha_dropout', 'avg_pool1d', 'avg_pool2d', 'avg_pool3d', 'batch_norm', 'bilinear', 'binary_cross_entropy', 'binary_cross_entropy_with_logits', 'celu', 'channel_shuffle', 'conv1d', 'conv1d_transpose', 'conv2d', 'conv2d_transpose', 'conv3d', 'conv3d_transpose', 'cosine_embedding_loss', 'cosine_similarity', 'cross_entropy', 'ctc_loss', 'diag_embed', 'dice_loss', 'dropout', 'dropout2d', 'dropout3d', 'elu', 'elu_', 'embedding', 'fold', 'gaussian_nll_loss', 'gelu', 'glu', 'grid_sample', 'group_norm', 'gumbel_softmax', 'hardshrink', 'hardsigmoid', 'hardswish', 'hardtanh', 'hardtanh_', 'hinge_embedding_loss', 'instance_norm', 'interpolate', 'kl_div', 'l1_loss', 'label_smooth', 'layer_norm', 'leaky_relu', 'leaky_relu_', 'linear', 'local_response_norm', 'log_loss', 'log_sigmoid', 'log_softmax', 'logsigmoid', 'margin_ranking_loss', 'max_pool1d', 'max_pool2d', 'max_pool3d', 'max_unpool1d', 'max_unpool2d', 'max_unpool3d', 'maxout', 'mish', 'mse_loss', 'multi_label_soft_margin_loss', 'nll_loss', 'normalize', 'npair_loss', 'one_hot', 'pad', 'pairwise_distance', 'pixel_shuffle', 'pixel_unshuffle', 'poisson_nll_loss', 'prelu', 'relu', 'relu6', 'relu_', 'rms_norm', 'scaled_dot_product_attention', 'selu', 'sequence_mask', 'sigmoid', 'sigmoid_focal_loss', 'silu', 'smooth_l1_loss', 'soft_margin_loss', 'softmax', 'softmax_', 'softmax_with_cross_entropy', 'softplus', 'softshrink', 'softsign', 'square_error_cost', 'swish', 'tanh', 'tanh_', 'tanhshrink', 'temporal_shift', 'thresholded_relu', 'thresholded_relu_', 'triplet_margin_loss', 'unfold', 'upsample']
