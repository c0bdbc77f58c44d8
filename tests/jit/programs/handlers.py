"""Exceptions that are raised under a tensor condition and caught, in native code."""

import numpy as np
from jit.cases import array, case, probe, tensor

import jitgraph as paddle

POS = array(2, 3, seed=1, low=0.2, high=1.0)
NEG = array(2, 3, seed=2, low=-1.0, high=-0.2)
SEQ = array(5, 3, seed=4)


@case
def handler_for_a_raise_under_a_tensor_condition(jit):
    log = []

    def checked(x):
        log.append("in")
        if x.sum() < 0:
            if x.min() < -2:
                raise KeyError("far")
            raise ValueError("negative")
        assert x.max() < 3, "large"
        return x * 2

    def f(x):
        scale = 1.0
        try:
            try:
                y = checked(x * x * x)
                scale = 2.0
            except ValueError as error:
                y = -x * len(str(error))
            else:
                y = y + 1
            finally:
                scale += 1
        except (KeyError, AssertionError):
            y = x * x
        return y * scale

    return probe(jit(f), [POS], [NEG], [NEG * 5], [POS * 5]), log


@case
def handler_in_a_loop_returns_or_continues(jit):
    def positive(row):
        if row.sum() < 0:
            raise ValueError("negative")
        return row

    def or_square(row):
        try:
            return positive(row)
        except ValueError:
            return row * row

    def f(x, n):
        total = x[0]
        for i in range(n):
            try:
                total = total + positive(x[i])
            except ValueError:
                continue
            total = total * or_square(-total)
        return total

    return probe(jit(f), [SEQ, np.array(2)], [-SEQ, np.array(5)])


@case
def handler_raises_again(jit):
    def f(x):
        try:
            if x.sum() < 0:
                raise ValueError("negative")
            return x * 2
        except ValueError:
            if x.min() < -2:
                raise KeyError("far") from None
            return -x

    compiled = jit(f)
    try:
        compiled(tensor(NEG * 5))
    except KeyError as error:
        return str(error), probe(compiled, [POS], [NEG])


@case(full_graph=False)
def finally_raises_after_a_write_to_an_outside_array(jit):
    tally, table = np.zeros(2), {}

    def f(x):
        try:
            try:
                tally[0] += 1
            finally:
                x = x * table["missing"]
        except KeyError:
            return x * 2

    return [jit(f)(paddle.ones([2])) for _ in range(2)], tally
