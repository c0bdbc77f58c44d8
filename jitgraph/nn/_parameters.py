"""How parameters are described, named and made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from jitgraph._arguments import DTypeLike, Integers
from jitgraph._core.arithmetic import to_shape
from jitgraph._core.dtypes import default_float, to_numpy_dtype
from jitgraph._core.names import unique_name
from jitgraph._core.parameter import Parameter
from jitgraph._core.state import call, load
from jitgraph._core.tensor import wrap
from jitgraph.ir import ops
from jitgraph.nn import _initializers as initializers
from jitgraph.nn._initializers import Initializer
from jitgraph.optimizer._decay import Decay


def _no_initializer(given: object) -> TypeError:
    return TypeError(f"initializer must be an instance such as Constant(1.0), but got {given!r}")


class ParamAttr:
    """The options of one parameter. `learning_rate` multiplies the optimizer's.

    `initializer` fills it, and `regularizer` replaces the optimizer's weight decay. Without `trainable` it gets no
    gradient, and without `need_clip` that is not clipped. `do_model_average` changes nothing. `name` replaces the
    automatic one.
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Callable[..., Any] | None = None,
        learning_rate: float = 1.0,
        regularizer: Decay | None = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if not (name is None or (isinstance(name, str) and name)):
            raise TypeError(f"the name of a ParamAttr must be None or a string that is not empty, but got {name!r}")
        if not (initializer is None or callable(initializer)):
            raise _no_initializer(initializer)
        self.name = name
        self.initializer = initializer
        self.learning_rate = learning_rate
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average
        self.need_clip = need_clip


Attr: TypeAlias = ParamAttr | initializers.Initializer | Decay | str | bool | None  # False leaves the parameter out


def _as_attr(attr: Attr) -> ParamAttr:
    if isinstance(attr, ParamAttr):
        return attr
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(attr)
    if isinstance(attr, initializers.Initializer):
        return ParamAttr(initializer=attr)
    if isinstance(attr, Decay):
        return ParamAttr(regularizer=attr)
    raise TypeError(f"expected a ParamAttr, a name, an initializer, a regularizer or a bool, but got {attr!r}")


def make_parameter(
    scope: str,
    shape: Integers,
    dtype: DTypeLike | None,
    attr: Attr,
    is_bias: bool,
    default_initializer: Initializer | None,
) -> Any:
    """A parameter named after `scope`, or None if `attr` is False."""
    if attr is False:
        return None
    attr, sizes = _as_attr(attr), to_shape(shape)
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"a parameter cannot have the shape {list(sizes)}")
    dtype = default_float() if dtype is None else to_numpy_dtype(dtype)
    name = attr.name or unique_name(scope, ".b" if is_bias else ".w")
    zeros = wrap(ops.full(sizes, 0, dtype))
    parameter = Parameter(zeros, name, attr.trainable, attr.learning_rate, attr.regularizer, attr.need_clip)
    fallback = initializers.Constant() if is_bias or dtype.kind not in "fc" else initializers.XavierUniform()
    initializer = attr.initializer or load(initializers.global_initializers, "bias" if is_bias else "weight")
    initializer = initializer or default_initializer or fallback
    if isinstance(initializer, type):  # only now, since libraries make such a `ParamAttr` and never use it
        raise _no_initializer(initializer)
    call(initializer, parameter)
    return parameter


def create_parameter(
    shape: Integers,
    dtype: DTypeLike | None,
    name: str | None = None,
    attr: Attr = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Any:
    """A new parameter. By default a bias starts at zero, and a weight is Xavier uniform.

    It has this `shape` and `dtype`. Unless the `ParamAttr` `attr` has an initializer, `default_initializer` fills it.
    `is_bias` says whether it is a bias. `name` replaces the automatic one.
    """
    attr = ParamAttr(name) if attr is None else attr
    return make_parameter(name or unique_name("create_parameter"), shape, dtype, attr, is_bias, default_initializer)
