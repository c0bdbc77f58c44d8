"""Layer: calling, hooks, modes, and the state dict."""

from __future__ import annotations

import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Self

from jitgraph._api import Section
from jitgraph._arguments import DTypeLike, Integers
from jitgraph._core import storage
from jitgraph._core.alignment import settled
from jitgraph._core.arithmetic import to_value
from jitgraph._core.dtypes import to_numpy_dtype
from jitgraph._core.names import shown, unique_name
from jitgraph._core.places import Device, require_cpu
from jitgraph._core.running import note_layer
from jitgraph._core.tensor import Tensor, value_of
from jitgraph.ir import ops
from jitgraph.ir.types import CompileError, DType, complex_dtype
from jitgraph.nn._initializers import Initializer
from jitgraph.nn._parameters import Attr, make_parameter
from jitgraph.nn._tree import Tree, joined

api = Section("Containers", "jitgraph.nn")


def describe(**settings: object) -> str:
    """Settings as `extra_repr` shows them; those that are None are left out."""
    return ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def _cast_in_place(tensor: Tensor, dtype: DType) -> None:
    value = value_of(tensor)
    wanted = {"f": dtype, "c": complex_dtype(dtype)}.get(value.dtype.kind, value.dtype)
    if value.dtype != wanted:
        if value.data is None and value.requires_grad:
            raise CompileError("a layer that needs gradients is cast to another dtype inside the function")
        storage.set_data(tensor, settled(ops.cast(ops.stop_gradient(value), wanted)))
        if tensor.grad is not None:
            _cast_in_place(tensor.grad, dtype)


class Hook:
    """A function that runs before or after a layer's `forward`, until `remove` is called."""

    def __init__(
        self, layer: Layer, function: Callable[..., Any], before: bool, with_kwargs: bool, always: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be callable, but got {type(function).__name__}")
        self.layer, self.function = layer, function
        self.before, self.with_kwargs, self.always = before, with_kwargs, always

    def remove(self) -> None:
        """Stop calling the hook."""
        self.layer._hook_chain = tuple([hook for hook in self.layer._hook_chain if hook is not self])

    def on_inputs(self, inputs: Any, kwargs: Any) -> Any:
        if self.with_kwargs:
            result = self.function(self.layer, inputs, kwargs)
            return (inputs, kwargs) if result is None else result
        result = self.function(self.layer, inputs)
        return inputs if result is None else result if isinstance(result, tuple) else (result,), kwargs

    def on_output(self, inputs: Any, kwargs: Any, output: Any) -> Any:
        result = self.function(self.layer, *((inputs, kwargs) if self.with_kwargs else (inputs,)), output)
        return output if result is None else result


@api
class Layer(Tree):
    """The base of models. It registers the parameters and layers assigned to it, and a call runs `forward`.

    `name_scope` starts the automatic names of its parameters.

    >>> class Scale(jitgraph.nn.Layer):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.gain = self.create_parameter([1], default_initializer=jitgraph.nn.initializer.Constant(2))
    ...
    ...     def forward(self, x):
    ...         return x * self.gain
    >>> Scale()(jitgraph.ones([2])).tolist(), list(Scale().state_dict())
    ([2.0, 2.0], ['gain'])
    """

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self.training = True
        self._hook_chain: tuple[Hook, ...] = ()
        self._full_name = unique_name(name_scope or _snake_case(type(self).__name__))
        self._dtype = dtype

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        try:
            return self._call_with_hooks(inputs, kwargs) if self._hook_chain else self.forward(*inputs, **kwargs)
        except Exception as error:
            note_layer(error)
            raise

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The computation, which every subclass defines."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def _call_with_hooks(self, inputs: Any, kwargs: Any) -> Any:
        hooks = self._hook_chain
        try:
            for hook in hooks:
                if hook.before:
                    inputs, kwargs = hook.on_inputs(inputs, kwargs)
            output = self.forward(*inputs, **kwargs)
        except Exception:
            for hook in hooks:
                if hook.always:
                    hook.on_output(inputs, kwargs, None)
            raise
        for hook in hooks:
            if not hook.before:
                output = hook.on_output(inputs, kwargs, output)
        return output

    def _attach_hook(self, hook: Hook, prepend: bool) -> Hook:
        self._hook_chain = (hook, *self._hook_chain) if prepend else (*self._hook_chain, hook)
        return hook

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(layer, inputs)` before `forward`; what it returns, unless None, replaces the inputs.

        With `prepend` it runs before the other hooks, and `with_kwargs` gives it the keyword arguments too.
        """
        return self._attach_hook(Hook(self, hook, True, with_kwargs), prepend)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> Hook:
        """Call `hook(layer, inputs, output)` after `forward`; what it returns, unless None, replaces the output.

        With `prepend` it runs before the other hooks, and `with_kwargs` gives it the keyword arguments too. With
        `always_call` it also runs when `forward` raises.
        """
        return self._attach_hook(Hook(self, hook, False, with_kwargs, always_call), prepend)

    register_forward_hook = register_forward_post_hook

    def full_name(self) -> str:
        """The name, unique in this process, that the automatic names of its parameters start with."""
        return shown(self._full_name)

    def create_parameter(
        self,
        shape: Integers,
        attr: Attr = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: Device = None,
    ) -> Any:
        """A new parameter, or None if `attr` is False. By default a bias is zero, and a weight Xavier uniform.

        The arguments `shape`, `dtype`, `is_bias` and `default_initializer` are as in `jitgraph.create_parameter`;
        `device` is the CPU.
        """
        require_cpu(device)
        return make_parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)

    def train(self, mode: bool = True) -> Self:
        """Put this layer and its sublayers in training mode, which dropout and batch norm look at."""
        if not isinstance(mode, bool):
            raise ValueError(f"mode must be a bool, but got {mode!r}")
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self) -> Self:
        """Put this layer and its sublayers in evaluation mode."""
        return Layer.train(self, False)  # subclasses often use the name `train` for a training loop

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        for name, member in vars(self).items():
            if getattr(getattr(member, "dygraph_function", None), "__self__", None) is self:  # a compiled method
                vars(twin)[name] = member._bound_to(twin)
        return twin

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on each sublayer, children first, and then on this layer."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Zero the gradient of each trainable parameter; with `set_to_zero=False`, make it None."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient(set_to_zero)

    def to(
        self,
        device: Device = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Cast the float parameters and buffers to `dtype`, and complex ones to its precision. `device` is the CPU.

        `blocking` and `non_blocking` concern other devices, and change nothing.
        """
        require_cpu(device)
        if dtype is not None:
            dtype = to_numpy_dtype(dtype)
            if dtype.kind != "f":
                raise ValueError(f"a layer can only be cast to a float dtype, but got {dtype.name}")
            for tensor in [*self.parameters(), *self.buffers()]:
                _cast_in_place(tensor, dtype)
            for layer in self.sublayers(include_self=True):
                layer._dtype = dtype.name
        return self

    def astype(self, dtype: DTypeLike | None = None) -> Self:
        """Cast the float parameters and buffers to `dtype`, in place."""
        return self.to(dtype=dtype)

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        """The live parameters and persistable buffers by dotted path; detached ones without `keep_vars`.

        They go into `destination` if one is given, with `structured_name_prefix` before each name. Without
        `include_sublayers`, only its own. `use_hook` changes nothing.
        """
        state: dict[str, Tensor] = OrderedDict() if destination is None else destination
        for path, layer in self._descendants("", include_sublayers, False):
            for name, tensor in [*layer._parameters.items(), *layer._buffers.items()]:
                if tensor is not None and (name in layer._parameters or name not in layer._transient_buffers):
                    state[structured_name_prefix + joined(path, name)] = tensor if keep_vars else tensor.detach()
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy tensors or arrays in, and return the missing and the unexpected keys.

        An entry of the wrong shape counts as missing, with a warning. One of the wrong dtype raises, and then nothing
        is changed. Without `use_structured_name`, the keys are the tensors' own names. `state_dict` maps names to
        tensors or arrays.
        """
        own = {path if use_structured_name else tensor.name: tensor for path, tensor in Layer.state_dict(self).items()}
        given = {key: to_value(state_dict[key]) for key in own if key in state_dict}
        fitting = {key: value for key, value in given.items() if value.shape == value_of(own[key]).shape}
        for key, value in fitting.items():
            if value.dtype != value_of(own[key]).dtype:
                raise ValueError(f"{key!r} is {value_of(own[key]).type}, but the state dict has {value.type}")
        filled = {id(own[key]) for key in fitting}  # a shared tensor has several keys, and needs only one
        for key, tensor in own.items():
            if key in fitting:
                storage.set_data(tensor, settled(fitting[key]))
            elif id(tensor) not in filled:
                found = f"has {given[key].type}, not {value_of(tensor).type}" if key in given else "lacks it"
                warnings.warn(f"{key!r} was not loaded: the state dict {found}", stacklevel=2)
        return [key for key in own if key not in fitting], [key for key in state_dict if key not in fitting]

    set_dict = load_dict = set_state_dict

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        children = [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        if not children:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join([line for line in [self.extra_repr(), *children] if line]).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"
