"""Random straight-line tensor programs. Each line is tried eagerly as it is drawn, so programs are valid and finite."""

import itertools
import math

import numpy as np
from fuzz.programs import GRADIENTS, Chooser, Program
from hypothesis import strategies as st

import jitgraph as jg

SIZES = 3, 1, 2, 4, 5, 7, 8, 15, 16, 17, 20, 33, 0
LARGE_SHAPES = (300, 20), (130, 67), (2, 5000), (4100, 3), (9, 40, 48), (70000,)
MAX_SIZE = 200_000
MAX_TRIED_SIZE = 50_000_000

UNARY = (
    *(f"jg.{name}({{a}})" for name in "tanh sin cos erf abs square atan asinh".split()),
    *(f"F.{name}({{a}})" for name in "relu sigmoid silu gelu softplus elu leaky_relu log_sigmoid".split()),
    *"-{a}; {a} * 0.5; 1 - {a}; {a} / 3; {a} ** 3; {a} + 0; {a} * 1; jg.exp(-{a} * {a}); {a}.clip(-0.53, 0.71)".split(
        "; "
    ),
    *"jg.log1p({a} * {a}); jg.sqrt({a} * {a} + 1); ({a} * {a} + 0.5) ** -1.5; {a}.detach(); {a}.clone()".split("; "),
    *"{a} * n; {a}.astype('float64').astype({a}.dtype); ({a} > 0.13).astype({a}.dtype); jg.ones_like({a})".split("; "),
    "(({a} * 3.1 + 0.017).detach().astype('int64') % 3 // 2).astype({a}.dtype)",
)
BINARY = (
    *"{a} + {b}; {a} * {b}; {a} - {b}; {a} / (1 + {b} * {b}); jg.maximum({a}, {b} + 0.37)".split("; "),
    *"jg.where({a} > 0.21, {a}, {b}); {a} @ {b}; {a}.T @ {b}; {a} @ {b}.T; {a} * {b}.mean(); {a}.T + {b}".split("; "),
)
ALONG_AXIS = (
    *(f"{{a}}.{name}({{axis}}, keepdim={{flag}})" for name in "sum mean max min".split()),
    *"{a}.var({axis}, unbiased=False); jg.logsumexp({a}, {axis}); jg.cos({a}).prod({axis})".split("; "),
    *"{a} - {a}.mean({axis}, keepdim=True); F.softmax({a}, {axis}); F.log_softmax({a}, {axis})".split("; "),
    *"{a}.cumsum({axis}); jg.cumprod(jg.cos({a}), {axis}); {a}.flip({axis}); jg.roll({a}, 2, {axis})".split("; "),
    *"{a}.unsqueeze({axis}); {a}.flatten({axis}); jg.concat([{a}, {b}, {a}], {axis})".split("; "),
    *"jg.stack([{a}, {b}], {axis}); jg.gather({a}, jg.to_tensor([0, 2, 0, 1]), {axis})".split("; "),
    *"F.layer_norm({a}, {a}.shape[-1:], epsilon=0.1); jg.tril({a}); {a}.tile([2]); F.pad({a}, [1, 2] * {a}.ndim)".split(
        "; "
    ),
    *"{a}[{a} > 0.3].sum(); {a}.reshape([-1, 2]); {a}.reshape([3, -1]); {a}.expand([2, *{a}.shape])".split("; "),
)


def _key(choose, shape):
    def item(size):
        low, high = sorted(choose.between(0, size) for _ in range(2))
        inside = choose.between(-size, size - 1) if size else ":"
        return choose.one(":", f"{low}:", f":{high}", f"{low}:{high}", "::2", "::-1", inside, "n:", "None, :", "n")

    return ", ".join(str(item(size)) for size in shape[: choose.between(1, 3)]) or "..."


def _largest_result(first, second):
    """A bound for the size of a broadcast or a product, with either operand transposed. It could fill the memory."""
    pairs = itertools.product((first, first[::-1]), (second, second[::-1]))
    return max(math.prod(map(max, itertools.zip_longest(p[::-1], q[::-1], fillvalue=1))) for p, q in pairs)


def _statement(choose, scope, names, new):
    a, b = (names[-1 - min(choose.between(0, 5), choose.between(0, 5)) % len(names)] for _ in range(2))
    shape = scope[a].shape
    fields = {"a": a, "b": b, "axis": choose.between(0, max(len(shape) - 1, 0)), "flag": choose.one(True, False)}
    match choose.one("unary", "binary", "axis", "binary", "axis", "index", "permute", "linear", "write", "image"):
        case "unary":
            return f"{new} = " + choose.one(*UNARY).format(**fields)
        case "binary":
            fits = _largest_result(shape, scope[b].shape) <= MAX_TRIED_SIZE
            return f"{new} = " + choose.one(*BINARY if fits else UNARY).format(**fields)
        case "axis":
            return f"{new} = " + choose.one(*ALONG_AXIS).format(**fields)
        case "index":
            return f"{new} = {a}[{_key(choose, shape)}]"
        case "permute":
            return f"{new} = {a}.transpose({choose.order(len(shape))})"
        case "linear":
            rows, columns = shape[-1] if shape else 1, choose.one(*SIZES)
            weight = f"jg.sin(jg.arange({rows * columns}).astype(x.dtype) + y.mean()).reshape([{rows}, {columns}])"
            return f"{new} = {choose.one('', 'jg.tanh', 'F.relu')}({a} @ {weight} / {rows + 1} + 0.1)"
        case "write":
            value = choose.one("0.25", f"{b}.mean()", f"{a}[{_key(choose, shape)}]")
            return f"{new} = {a} * 2; {new}[{_key(choose, shape)}] = {value}"
    image, stride = f"{a}.reshape([-1, 1, *{a}.shape[-2:]])", choose.one(1, 2)
    kernel = "jg.sin(jg.arange(18).astype(x.dtype) + y.mean()).reshape([3, 1, 2, 3])"
    return f"{new} = " + choose.one(
        f"F.conv2d({image}, {kernel}, stride={stride}, padding={choose.one(0, 1)}) / 3",
        f"F.avg_pool2d({image}, 2, {stride}, 1)",
        f"F.max_pool2d({image}, 2, {stride})",
    )


def _succeeds(line, scope, new):
    try:
        exec(line, scope)
    except (ValueError, IndexError, TypeError, AssertionError):
        return False
    result = scope[new].numpy()
    return result.ndim <= 5 and result.size <= MAX_SIZE and bool((np.abs(result) < 30).all())


@st.composite
def tensor_programs(draw):
    choose = Chooser(draw)
    first = (
        choose.one(*LARGE_SHAPES) if choose.rarely(8) else tuple(choose.one(*SIZES) for _ in range(choose.one(2, 1, 3)))
    )
    second = choose.one(first, first[-1:], first[::-1], (*first[:-1], 1))
    free = choose.rarely(4) and second[:1] == first[:1] and math.prod(first) > 0
    blank = Program("f = None", (first, second), choose.one("float64", "float32"), choose.one(*GRADIENTS), free)
    scope, names, lines = blank.load() | dict(zip("xyn", blank.arguments(0))), ["y", "x"], []
    with jg.no_grad():
        for index in range(choose.between(3, 14)):
            line = _statement(choose, scope, names, f"v{index}")
            if _succeeds(line, scope, f"v{index}"):
                names.append(f"v{index}")
                lines += line.split("; ")
    returned = dict.fromkeys([names[-1], *(choose.one(*names) for _ in range(2))])
    body = "".join(f"    {line}\n" for line in [*lines, f"return [{', '.join(returned)}]"])
    return Program(f"def f(x, y, n):\n{body}", blank.shapes, blank.dtype, blank.gradient, free)
