"""`jitgraph run --to-static MODULE:NAME`."""

import subprocess
import sys

import pytest

LIBRARY = """\
import os

MODE = os.environ["LIBRARY_MODE"]  # the script sets this before it imports us


def double(x):
    return x * 2


class Model:
    rate = 0.5

    def step(self, x):
        return x + 1

    @staticmethod
    def square(x):
        return x * x
"""
SCRIPT = """\
import os

import paddle

os.environ["LIBRARY_MODE"] = "fast"
from library import Model, double


def own(x):
    return x - 3


x = paddle.to_tensor(4.0)
print([float(f(x)) for f in (double, Model().step, Model().square, own)], paddle.jit.stats().native_calls)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "unused.py").write_text(LIBRARY)
    (tmp_path / "train.py").write_text(SCRIPT)

    def run(*names):
        options = [word for name in names for word in ("--to-static", name)]
        command = [sys.executable, "-m", "jitgraph", "run", *options, "train.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_functions_of_a_library_and_of_the_script_compile(run):
    done = run("library:double", "library:Model.step", "library:Model.square", "__main__:own")
    assert (done.stdout, done.stderr, done.returncode) == ("[8.0, 5.0, 16.0, 1.0] 4\n", "", 0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("library.double", "takes MODULE:NAME"),
        ("libary:double", "there is no module libary"),
        ("library:Model.stpe", "Model has no stpe"),
        ("library:Model.rate", "that is a float"),
        ("train:missing", "defines no function missing"),
        ("unused:double", "never imported unused"),
    ],
)
def test_a_wrong_name_is_one_clear_line(run, name, message):
    done = run(name)
    assert done.returncode == 2 and message in done.stderr and len(done.stderr.splitlines()) == 1
