"""No call of NumPy that the tracer takes to spare its arguments changes one. A new release may add such a call.

The calls are made in a process of their own, since NumPy crashes on some nonsense.
"""

import contextlib
import inspect
import itertools
import json
import subprocess
import sys
import warnings

import numpy as np

from jitgraph.jit._trace.effects import Effect, effect_of, effect_of_call

SAMPLES = {
    "vector": lambda: np.array([3.0, 1, 2]),
    "special": lambda: np.array([3.0, np.inf, np.nan]),
    "matrix": lambda: np.array([[4.0, 1, 2], [1, 5, 0], [2, 0, 6]]),
    "fortran": lambda: np.array([[4.0, 1, 2], [1, 5, 0], [2, 0, 6]], order="F"),
    "integers": lambda: np.array([2, 0, 1]),
    "booleans": lambda: np.array([True, False, True]),
    "masked": lambda: np.ma.array([3.0, np.inf, 2], mask=[0, 0, 1]),
    "hard": lambda: np.ma.array([3.0, 1, 2], mask=[0, 1, 0], hard_mask=True),
}
ARGUMENTS = {**SAMPLES, "0": lambda: 0, "1": lambda: 1, "None": lambda: None}
PATTERNS = [
    *((sample,) * count for sample in SAMPLES for count in (1, 2, 3, 4)),
    *((sample, *rest) for sample in SAMPLES for rest in (["0"], ["integers"], ["0", "1"], ["integers", "vector"])),
    *(("matrix", "0", *["None"] * gap, out) for gap in (0, 1) for out in ("vector", "integers", "booleans")),
]
# It reduces an array that is given as `k` in place. Calling it a writer would make every other use a callback.
TOLERATED = {"numpy.rot90"}


def state(a):
    if not isinstance(a, np.ndarray):
        return None
    mask = (np.ma.getmask(a).tobytes(), a.hardmask, a.fill_value.tobytes()) if np.ma.isMA(a) else None
    return np.asarray(a).tobytes(), a.shape, a.strides, a.dtype, a.flags.writeable, mask


def attempt(function, pattern, more=(), keywords=None):
    """Whether the call works, and whether it makes a change that was not foreseen. A name stands for a method."""
    args, keywords = [*(ARGUMENTS[name]() for name in pattern), *more], keywords or {}
    callee, given = (getattr(args[0], function, None), args[1:]) if isinstance(function, str) else (function, args)
    before, is_spared = list(map(state, args)), effect_of_call(callee, tuple(given), keywords).spares_arguments
    works = False
    with contextlib.suppress(Exception):
        callee(*given, **keywords)
        works = True
    return works, is_spared and before != list(map(state, args))


def flipped_flags(function, count):
    """Each flag after the first `count` arguments, by name and by position."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[count:]
    except (TypeError, ValueError):
        return
    for at, parameter in enumerate(parameters):
        if isinstance(parameter.default, bool):
            yield (), {parameter.name: not parameter.default}
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield (*(earlier.default for earlier in parameters[:at]), not parameter.default), {}


def callees():
    """Each name, with what to call and what has its signature."""
    for home in (np, np.linalg, np.fft, np.ma, np.ndarray, np.ma.MaskedArray):
        for name in sorted(set(dir(home)) - {"test"}):
            function = getattr(home, name) if isinstance(home, type) else vars(home).get(name)
            if not name.startswith("_") and callable(function) and effect_of(function) is Effect.PURE:
                yield f"{home.__name__}.{name}", function, function
                if isinstance(home, type):
                    yield f"{home.__name__}().{name}", name, function


def audit():
    called, writers = set(), {}
    for (label, function, declared), pattern in itertools.product(callees(), PATTERNS):
        works, writes = attempt(function, pattern)
        if works:
            called.add(label)
            flags = flipped_flags(declared, len(pattern))
            writes = writes or any(attempt(function, pattern, *flag)[1] for flag in flags)
        if writes:
            writers.setdefault(label, pattern)
    return len(called), writers


def test_pure_calls_leave_their_arguments_alone(tmp_path):
    subprocess.run([sys.executable, __file__], cwd=tmp_path, check=True, timeout=120)
    called, writers = json.loads((tmp_path / "report.json").read_text())
    assert called > 700
    assert {label: pattern for label, pattern in writers.items() if label not in TOLERATED} == {}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open("report.json", "w") as report:
        json.dump(audit(), report)
