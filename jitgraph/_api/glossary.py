"""What the parameters mean that many functions and layers share. A docstring explains only its own."""

from __future__ import annotations

import inspect
import re
from typing import Any

_MEANINGS = {
    "x input": "the tensor to work on",
    "y other": "the second operand",
    "axis axes dim": "where to work; a negative axis counts from the end",
    "keepdim": "whether the axes that are reduced stay, with size 1",
    "offset": "which diagonal: 0 is the main one, and a positive one lies above it",
    "norm": 'the direction that divides by the length, "backward" or "forward"; with "ortho", each by its root',
    "dtype": "the dtype of what it makes",
    "shape": "the sizes of the result",
    "name": "a label, which changes no result",
    "device place": "the CPU, which is the only one",
    "stop_gradient": "whether gradients stop at the result",
    "label": "the targets that the predictions are compared with",
    "reduction": 'whether to give the "mean" of the losses, their "sum", or with "none" each of them',
    "training": "whether to act as in training, or as in evaluation",
    "inplace": "whether to store the result in the input",
    "data_format data_layout": 'the order of the axes: "NCHW" and the like have the channels second, "NHWC" last',
    "epsilon eps": "a small number that keeps a divisor from being zero",
    "weight": "what multiplies the values, or weighs the losses",
    "bias": "what is added to the result",
    "kernel_size": "the size of the window: one number, or one for each spatial axis",
    "stride": "the step from one window to the next: one number, or one for each spatial axis",
    "padding": '"same", "valid", one amount, one for each spatial axis, or a before and an after for each',
    "dilation": "the step between the elements of a window: one number, or one for each spatial axis",
    "groups": "into how many independent groups the channels fall",
    "ceil_mode": "whether a last window counts that reaches past the end",
    "return_mask": "whether to give the position of each maximum too",
    "output_size": "the spatial sizes of the result",
    "output_padding": "how much to add to the end of each spatial axis of the result",
    "in_channels in_features input_size": "the number of channels or features of the input",
    "out_channels out_features": "the number of channels or features of the result",
    "num_features num_channels": "the number of channels",
    "hidden_size": "the number of features of the state",
    "time_major": "whether time is the first axis, before the batch",
    "weight_attr param_attr": "a `ParamAttr` or an initializer for the weight",
    "bias_attr": "a `ParamAttr` or an initializer for the bias; False leaves it out",
    "weight_ih_attr weight_hh_attr bias_ih_attr bias_hh_attr": "a `ParamAttr` or an initializer for that parameter",
    "learning_rate": "the size of a step: for an optimizer a number or a schedule, and for a schedule where it starts",
    "parameters": "the tensors to update, or groups of them; see `Optimizer`",
    "weight_decay": "a number or a regularizer, whose penalty's derivative is added to the gradients",
    "grad_clip": "what limits the gradients first, such as `nn.ClipGradByGlobalNorm`",
    "last_epoch": "the epoch before the first one",
    "verbose": "whether to print each new rate",
}
GLOSSARY = {name: meaning for names, meaning in _MEANINGS.items() for name in names.split()}
_WORDS = re.compile(r"\w+")


def unexplained(item: Any) -> list[str]:
    """The parameters of a function or class that its docstring does not name."""
    function = inspect.unwrap(item.__init__ if inspect.isclass(item) else item)
    if hasattr(function, "__signature__"):
        names = list(function.__signature__.parameters)
    elif code := getattr(function, "__code__", None):
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    else:
        return []
    names = names[inspect.isclass(item) :]  # without the instance
    mentioned = {"self", *_WORDS.findall(item.__doc__ or "")}
    return [name for name in names if name not in mentioned]


def explained(item: Any) -> str:
    """The docstring of a function or class, and then the meanings of the shared parameters that it does not name."""
    lines = [f"    {name}: {GLOSSARY[name]}." for name in unexplained(item) if name in GLOSSARY]
    return "\n".join([(item.__doc__ or "").rstrip(), "", *lines]).rstrip()
