"""Polynomial approximations, fitted in 60-digit arithmetic when first needed, so no table has to be trusted."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable
from decimal import Decimal

PRECISE = decimal.Context(prec=60)
PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = PRECISE.ln(2)


@functools.cache
def fit(function: Callable[[Decimal], Decimal], low: float, high: float, degree: int) -> tuple[float, ...]:
    """Coefficients, constant term first. Interpolating at Chebyshev nodes is within a bit or two of the best fit."""
    with decimal.localcontext(PRECISE):
        angles = (math.pi * (index + 0.5) / (degree + 1) for index in range(degree + 1))
        nodes = [Decimal((high + low) / 2 + (high - low) / 2 * math.cos(angle)) for angle in angles]
        terms = [function(node) for node in nodes]
        for order in range(1, degree + 1):  # divided differences
            for index in range(degree, order - 1, -1):
                terms[index] = (terms[index] - terms[index - 1]) / (nodes[index] - nodes[index - order])
        for start in reversed(range(degree)):  # from Newton's form to powers
            for index in range(start, degree):
                terms[index] -= nodes[start] * terms[index + 1]
        return tuple(map(float, terms))


def exp_tail(r: Decimal) -> Decimal:
    """exp(r) = 1 + r + r^2 * exp_tail(r)"""
    return _series(r, lambda n: math.factorial(n + 2))


def sin_tail(square: Decimal) -> Decimal:
    """sin(r) = r + r^3 * sin_tail(r^2)"""
    return -_series(-square, lambda n: math.factorial(2 * n + 3))


def cos_tail(square: Decimal) -> Decimal:
    """cos(r) = 1 + r^2 * cos_tail(r^2)"""
    return -_series(-square, lambda n: math.factorial(2 * n + 2))


def atanh_tail(square: Decimal) -> Decimal:
    """2 atanh(s) = 2s + s^3 * atanh_tail(s^2)"""
    return 2 * _series(square, lambda n: 2 * n + 3)


def atanh_far_tail(square: Decimal) -> Decimal:
    """2 atanh(s) = 2s + 2/3 s^3 + s^5 * atanh_far_tail(s^2)"""
    return 2 * _series(square, lambda n: 2 * n + 5)


def erf_tail(square: Decimal) -> Decimal:
    """erf(x) = x + x * erf_tail(x^2)"""
    return 2 / PI.sqrt() * _series(-square, lambda n: math.factorial(n) * (2 * n + 1)) - 1


def scaled_erfc(reciprocal: Decimal) -> Decimal:
    """1 - erf(x) = exp(-x^2) * scaled_erfc(1 / (1 + x) - 1/3). The shift centres the range that is fitted."""
    x = 1 / (reciprocal + Decimal(1 / 3)) - 1
    return (1 - x - x * erf_tail(x * x)) * (x * x).exp()


def _series(x: Decimal, divisor: Callable[[int], int]) -> Decimal:
    total, power, n = Decimal(0), Decimal(1), 0
    while abs(term := power / divisor(n)) > Decimal("1e-42"):
        total, power, n = total + term, power * x, n + 1
    return total
