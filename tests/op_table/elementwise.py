"""Rows for elementwise mathematics, comparisons and logic."""

import numpy as np
from scipy import special

import jitgraph as jg
from op_table.rows import row


def pointwise(name, reference, operands="nm", kinds="f", call=None, **options):
    row(name, call or getattr(jg, name), reference, operands, kinds, any_rank=True, pointwise=True, **options)


for name, reference in {
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "frac": lambda x: x - np.trunc(x),
    "neg": np.negative,
    "round": np.round,
    "sign": np.sign,
    "square": np.square,
    "trunc": np.trunc,
}.items():
    pointwise(name, reference, kinds="fiu")

for name, reference, domain in [
    ("acos", np.arccos, "unit"),
    ("acosh", np.arccosh, "large"),
    ("asin", np.arcsin, "unit"),
    ("asinh", np.arcsinh, "real"),
    ("atan", np.arctan, "real"),
    ("atanh", np.arctanh, "unit"),
    ("cos", np.cos, "real"),
    ("cosh", np.cosh, "real"),
    ("deg2rad", np.deg2rad, "real"),
    ("erf", special.erf, "real"),
    ("erfinv", special.erfinv, "unit"),
    ("exp", np.exp, "real"),
    ("expm1", np.expm1, "real"),
    ("log", np.log, "positive"),
    ("log10", np.log10, "positive"),
    ("log1p", np.log1p, "positive"),
    ("log2", np.log2, "positive"),
    ("logit", special.logit, "unit"),
    ("rad2deg", np.rad2deg, "real"),
    ("reciprocal", lambda x: 1 / x, "real"),
    ("rsqrt", lambda x: 1 / np.sqrt(x), "positive"),
    ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), "real"),
    ("sin", np.sin, "real"),
    ("sinh", np.sinh, "real"),
    ("sqrt", np.sqrt, "positive"),
    ("stanh", lambda x: 1.7159 * np.tanh(0.67 * x), "real"),
    ("tan", np.tan, "unit"),
    ("tanh", np.tanh, "real"),
]:
    pointwise(name, reference, f"nm:{domain}")

row("lgamma", jg.lgamma, special.gammaln, "nm:positive", any_rank=True)
row("lgamma negative", lambda x: jg.lgamma(x - 3), lambda x: special.gammaln(x - 3), "nm:unit", tolerance=10)
row("digamma", lambda x: jg.digamma(x - 2), lambda x: special.digamma(x - 2), "nm:unit", any_rank=True, tolerance=10)
row("polygamma", lambda x: jg.polygamma(x, 2), lambda x: special.polygamma(2, x), "nm:large", any_rank=True)

for name, reference, kinds in [
    ("add", np.add, "fiub"),
    ("subtract", np.subtract, "fiu"),
    ("multiply", np.multiply, "fiub"),
    ("divide", np.divide, "f"),
    ("floor_divide", np.floor_divide, "fiu"),
    ("remainder", np.remainder, "fiu"),
    ("maximum", np.maximum, "fiu"),
    ("minimum", np.minimum, "fiu"),
    ("fmax", np.fmax, "fiu"),
    ("fmin", np.fmin, "fiu"),
    ("heaviside", np.heaviside, "fi"),
    ("copysign", lambda x, y: np.where(np.isnan(y), np.abs(x), np.copysign(x, y)), "fi"),
    ("atan2", np.arctan2, "f"),
    ("hypot", lambda x, y: np.where(np.isnan(x + 0 * np.sign(y)), np.nan, np.hypot(x, y)), "f"),
    ("logaddexp", np.logaddexp, "f"),
    ("equal", np.equal, "fiub"),
    ("not_equal", np.not_equal, "fiub"),
    ("less_than", np.less, "fiub"),
    ("less_equal", np.less_equal, "fiub"),
    ("greater_than", np.greater, "fiub"),
    ("greater_equal", np.greater_equal, "fiub"),
    ("logical_and", np.logical_and, "fiub"),
    ("logical_or", np.logical_or, "fiub"),
    ("logical_xor", np.logical_xor, "fiub"),
]:
    pointwise(name, reference, "nm m", kinds)

for name in "bitwise_and", "bitwise_or", "bitwise_xor":
    row(name, getattr(jg, name), getattr(np, name), "nm n1", "iub", any_rank=True)
row("bitwise_not", jg.bitwise_not, np.invert, "nm", "iub", any_rank=True)
for name in "isnan", "isinf", "isfinite", "logical_not":
    pointwise(name, getattr(np, name), kinds="fiub")

pointwise("pow", np.power, "nm:positive m")
row("pow integers", jg.pow, np.power, "nm m:positive", "iu")
for exponent in 0, 1, 2, 3, 4, -1, 0.5, 2.5:
    row(f"pow {exponent}", lambda x, p=exponent: x**p, lambda x, p=exponent: x**p, "nm:positive", any_rank=True)
pointwise("add alpha", lambda x, y: x + 2 * y, "nm nm", "fi", lambda x, y: jg.add(x, y, alpha=2))
pointwise("subtract alpha", lambda x, y: x - 2 * y, "nm nm", "fi", lambda x, y: jg.subtract(x, y, alpha=2))
pointwise(
    "divide trunc", lambda x, y: np.trunc(x / y), "nm m", "fiu", lambda x, y: jg.divide(x, y, rounding_mode="trunc")
)
pointwise("add_n", lambda x, y: x + y + x, "nm nm", "fiu", lambda x, y: jg.add_n([x, y, x]))
pointwise("scale", lambda x: x * 3 + 1, "nm", "fiu", lambda x: jg.scale(x, 3.0, 1.0))
pointwise("scale first", lambda x: np.tanh((x + 1) / 2), call=lambda x: jg.scale(x, 0.5, 1.0, False, "tanh"))
pointwise("clip", lambda x: np.clip(x, -1, 1), "nm", "fi", lambda x: jg.clip(x, -1, 1))
row("clip tensor", lambda x, top: jg.clip(x, max=top), np.minimum, "nm _", "fiu")
row("round decimals", lambda x: jg.round(x, 1), lambda x: np.round(x, 1), "nm", "fiu")
pointwise("nan_to_num", lambda x: np.nan_to_num(x, True, 1, 2, -3), "nm", "fi", lambda x: jg.nan_to_num(x, 1, 2, -3))
pointwise("lerp", lambda x, y, w: x + w * (y - x), "nm m n1")
pointwise("where", np.where, "nm:mask nm m", "fiub")
pointwise(
    "isclose", lambda x, y: np.isclose(x, y, 0.3, 0.2, True), "nm m", "fi", lambda x, y: x.isclose(y, 0.3, 0.2, True)
)
row("allclose", lambda x, y: x.allclose(y, 0, 2.5), lambda x, y: np.allclose(x, y, 0, 2.5), "nm m", any_rank=True)
row(
    "equal_all",
    lambda x, y: [x.equal_all(x), x.equal_all(y)],
    lambda x, y: [True, np.array_equal(x, y)],
    "nm km",
    "fiub",
)
row("isin", lambda x, y: jg.isin(x, y, invert=True), lambda x, y: ~np.isin(x, y), "nm k", "fiub")
row("cast wider", lambda x: jg.cast(x, "float64"), lambda x: x.astype("float64"), "nm", "fiub", any_rank=True)
for dtype in "int32", "bool":
    row(f"cast {dtype}", lambda x, d=dtype: jg.cast(x, d), lambda x, d=dtype: x.astype(d), "nm", "fiub", any_rank=True)
pointwise("clone", np.copy, kinds="fiub")
row("assign", lambda x, y: jg.assign(x, y * 1), lambda x, y: x, "nm nm", "fi", any_rank=True)
row("increment", lambda x: jg.increment(x * 1, 2), lambda x: x + 2, "1", "fiu", any_rank=True)


row("sinc", jg.sinc, np.sinc, "nm", "fi", any_rank=True, pointwise=True)


def on_both_sides_of_twenty(function):
    """The Bessel functions change their series there."""
    return lambda x: [function(x), function(x * 12) * 2.0**-20]


for name in "i0", "i0e", "i1", "i1e":
    row(name, *[on_both_sides_of_twenty(getattr(home, name)) for home in (jg, special)], "nm", orders=2, tolerance=8)
row("gcd", lambda x, y: jg.gcd(x * 6, y * 4 - 4), lambda x, y: np.gcd(x * 6, y * 4 - 4), "nm m", "iu")
row("lcm", lambda x, y: jg.lcm(x * 6, y * 4 - 4), lambda x, y: np.lcm(x * 6, y * 4 - 4), "nm m", "iu")
