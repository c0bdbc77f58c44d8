"""`--to-static MODULE:NAME`, of the commands `run`, `explain` and `launch`."""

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

    def run(*names, command="run"):
        options = [word for name in names for word in ("--to-static", name)]
        words = [sys.executable, "-m", "jitgraph", *command.split(), *options, "train.py"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_functions_of_a_library_and_of_the_script_compile(run):
    done = run("library:double", "library:Model.step", "library:Model.square", "__main__:own")
    assert (done.stdout, done.stderr, done.returncode) == ("[8.0, 5.0, 16.0, 1.0] 4\n", "", 0)


def test_explain_compiles_them_too(run):
    assert "train.py: 1 compile," in run("library:double", command="explain").stdout


def test_each_rank_of_a_launch_compiles_them(run):
    pytest.importorskip("mpi4py")
    done = run("library:double", command="launch --nproc 2")
    assert done.stdout.count("[8.0, 5.0, 16.0, 1.0]") == 2 and " 0" not in done.stdout, done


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
