"""NumPy and SciPy calls that a flag, by name or by position, allows to write to an array."""

import numpy as np
import scipy.fft
from jit.cases import case
from jit.steps import signed
from numpy.lib import recfunctions


def after_an_untaken_branch(jit, write, a):
    def f(x):
        if x.sum() > 0:
            write(a)
        return x * 2

    g, seen = jit(f), []
    for index in (1, 0, 1, 0):
        g(signed()[index])
        seen.append(a.tolist())
    return seen


@case
def bytes_are_swapped_by_keyword(jit):
    return after_an_untaken_branch(jit, lambda a: a.byteswap(inplace=True), np.arange(3))


@case
def bytes_are_swapped_by_position(jit):
    return after_an_untaken_branch(jit, lambda a: a.byteswap(True), np.arange(3))


@case
def median_overwrites_by_position(jit):
    return after_an_untaken_branch(jit, lambda a: np.median(a, None, None, True), np.array([3.0, 1, 2]))


@case
def transform_overwrites_by_position(jit):
    return after_an_untaken_branch(jit, lambda a: scipy.fft.dct(a, 2, None, -1, None, True), np.arange(4.0))


@case
def nan_to_num_is_told_not_to_copy_by_a_number(jit):
    return after_an_untaken_branch(jit, lambda a: np.nan_to_num(a, copy=0), np.array([np.inf, 1]))


@case
def fields_are_assigned_by_name(jit):
    ones = np.ones(2, [("q", "f4")])
    return after_an_untaken_branch(jit, lambda a: recfunctions.assign_fields_by_name(a, ones), np.zeros_like(ones))


@case
def invalid_entries_are_fixed_in_place(jit):
    return after_an_untaken_branch(jit, lambda a: np.ma.fix_invalid(a, copy=False), np.array([1, np.inf]))


@case
def running_sum_has_its_out_by_position(jit):
    return after_an_untaken_branch(jit, lambda a: np.add.accumulate(a, 0, None, a), np.ones(3))


@case
def submodule_function_has_its_out_by_position(jit):
    return after_an_untaken_branch(jit, lambda a: np.fft.irfft([3.0, 1.0], 2, -1, None, a), np.zeros(2))
