"""NumPy and SciPy calls that a flag, by name or by position, allows to write to an array."""

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.ndimage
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


def read_after(jit, write, a):
    def f(x):
        if x.sum() > 0:
            write(a)
        return x * float(a.sum())

    g = jit(f)
    return [(g(signed()[index]), a.tolist()) for index in (1, 0, 1, 0)]


@case
def unbound_method_has_its_out_by_position(jit):
    return read_after(jit, lambda a: np.ndarray.sum(np.ones((2, 3)), 0, None, a), np.zeros(3))


@case
def method_has_its_out_where_the_function_has_not(jit):
    dtype = [None] if np.lib.NumpyVersion(np.__version__) < "2.5.0" else []
    return after_an_untaken_branch(jit, lambda a: np.ones((2, 2)).any(0, *dtype, a), np.zeros(2, bool))


@case
def conjugate_has_an_undocumented_out(jit):
    return after_an_untaken_branch(jit, lambda a: np.ones(2).conj(a), np.zeros(2))


@case
def masked_ufunc_has_its_out_by_position(jit):
    return read_after(jit, lambda a: np.ma.add(a, 1, a), np.zeros(2))


@case
def decorated_function_overwrites_by_position(jit):
    return read_after(jit, lambda a: scipy.linalg.lu_factor(a, True), np.array([[1.0, 2], [3, 5]]).T)


@case
def distances_are_written_to_an_argument(jit):
    def write(a):
        scipy.ndimage.distance_transform_edt([0, 1, 1], distances=a)

    return after_an_untaken_branch(jit, write, np.zeros(3))


def read_around(jit, write, read):
    """What `read` finds in a masked array before and after `write`."""

    def f(x):
        a = np.ma.array([1.0, 2, 3], mask=[1, 0, 0])
        before = read(a)
        if x.sum() > 0:
            write(a)
        return x * float(before), x * float(read(a))

    g = jit(f)
    return [g(signed()[index]) for index in (1, 0, 1, 0)]


@case
def entries_are_masked_in_place(jit):
    return read_around(jit, lambda a: np.ma.masked_where([0, 1, 0], a, False), np.ma.count)


@case
def fill_value_is_set(jit):
    return read_around(jit, lambda a: a.set_fill_value(7), lambda a: a.filled()[0])


@case
def masked_array_is_sorted_by_the_unbound_method(jit):
    return read_around(jit, lambda a: np.ma.MaskedArray.sort(a), lambda a: a.data[0])


@case
def mask_is_hardened(jit):
    return read_around(jit, lambda a: np.ma.harden_mask(a), lambda a: a.hardmask)


@case
def field_of_records_is_set(jit):
    return after_an_untaken_branch(jit, lambda a: a.field("q", 1), np.zeros(2, [("q", "f4")]).view(np.recarray))
