"""The `jitgraph` command, as a user runs it."""

import json
import os
import pty
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from jitgraph.cli import main
from jitgraph.cli._main import _COMMANDS

FIXTURE = Path(__file__).parent / "fixtures" / "version1.jitgraph"

MODEL = """\
import paddle

print("importing")


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = paddle.nn.Linear(4, 3)

    def forward(self, x):
        hidden = paddle.tanh(self.fc(x))
        if hidden.sum() > 0:
            hidden = hidden * 2
        return paddle.nn.functional.softmax(hidden)


class Sized(Net):
    def __init__(self, width):
        super().__init__()


net, rate = Net(), 0.1
optimizer = paddle.optimizer.SGD(rate, parameters=net.parameters())


@paddle.jit.to_static(input_spec=[paddle.static.InputSpec([None, 4])])
def step(x):
    loss = net(x)[:, 0].mean()
    loss.backward()
    optimizer.step()
    return loss


def power(x, n):
    return x**n


def two_faced(x):
    same = paddle.exp(x)
    different = paddle.sin(same) if paddle.in_dynamic_mode() else paddle.cos(same)
    return different + 1


def chaotic(x):
    for _ in range(60):
        x = paddle.sin(x * 9)
    return x


if __name__ == "__main__":
    raise SystemExit("the main block ran")
"""
SCRIPT = """\
import sys

import paddle


@paddle.jit.to_static
def project(x, w):
    return paddle.tanh(x @ w)


@paddle.jit.to_static
def report(x):
    return x.numpy().sum()


for rows in (8, 8, 8, 16):
    y = project(paddle.ones([rows, 4]), paddle.ones([4, 2]))
report(y)
print("arguments", sys.argv[1:])
"""


@pytest.fixture
def jitgraph(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "train.py").write_text(SCRIPT)

    def run(*args, status=0, **environment):
        command = [sys.executable, "-P", "-m", "jitgraph", *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.mark.parametrize("command", _COMMANDS)
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"jitgraph {command} " in capsys.readouterr().out.split("examples:\n")[1]


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"jitgraph {metadata.version('jitgraph')}\n"


@pytest.mark.parametrize(
    ("stage", "pattern"),
    [
        ("python", r"\Adef forward"),
        ("ssa", r"\Aprogram\(%x: float32\[8, 4\](?s:.*)%hidden: float32\[8, 3\] = tanh.*# model.py:12\n"),
        ("backward", r"softmax_grad"),
        ("fused", r"kernel 0: matmul"),
        ("llvm", r"define .*@"),
        ("asm", r"\.text"),
    ],
)
def test_dump_stages(jitgraph, stage, pattern):
    text = jitgraph("dump", "model.py:Net", "--input", "8x4", "--stage", stage).stdout
    assert re.search(pattern, text) and "importing" not in text and "\x1b" not in text


def test_dump_other_targets(jitgraph, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 5)))
    assert "float64[2, 5] = mul(%x, %x)" in jitgraph("dump", "model.py:power", "-i", "x.npy", "-i", "=2").stdout
    assert "%x: float32[n0, 4]" in jitgraph("dump", "model.py:step").stdout
    assert "%fc.weight: float32[2, 2]" in jitgraph("dump", FIXTURE.with_suffix("")).stdout


def test_dump_a_script(jitgraph):
    done = jitgraph("dump", "train.py", "--stage", "prim", "--epochs", "2")
    assert re.findall(r"# program \d of 2: project.*\nprogram\(%x: float32\[(\d+)", done.stdout) == ["8", "16"]
    assert "arguments ['--epochs', '2']" in done.stderr


def test_dump_formats(jitgraph, tmp_path):
    graph = json.loads(jitgraph("dump", "model.py:net", "-i", "8x4", "--format", "json", "--stage", "fused").stdout)
    assert graph["version"] == 1 and {cluster["kind"] for cluster in graph["clusters"]} == {"region", "kernel"}
    ops = [(graph["nodes"][edge["source"]]["op"], graph["nodes"][edge["target"]]["op"]) for edge in graph["edges"]]
    assert ("add", "tanh") in ops
    jitgraph("dump", "train.py", "-o", "page.html", PATH="")
    assert (tmp_path / "page.html").read_text().count("<main") == 2
    assert "apt install graphviz" in jitgraph("dump", FIXTURE, "--format", "svg", status=2, PATH="").stderr


def test_colour_on_a_terminal_only():
    reading, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    subprocess.run([sys.executable, "-m", "jitgraph", "dump", FIXTURE], stdout=terminal, env=environment, check=True)
    assert b"\x1b[36m%x\x1b[0m" in os.read(reading, 4096)
    os.close(reading), os.close(terminal)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("dump absent.py:f", "cannot read absent.py: No such file"),
        ("dump model.py:Nett -i 8x4", "model.py has no 'Nett'; did you mean 'Net'"),
        ("dump model.py:Net -i float32[8,", "brackets do not match"),
        ("dump model.py:Net", "missing a required argument: 'x'"),
        ("dump model.py:Sized -i 8x4", "cannot make a Sized"),
        ("dump model.py:rate", "rate is a float"),
        ("dump model.py -i 8x4", "model.py:NAME"),
        ("dump model.py:Net --stage llvm --format dot", "text only"),
        ("dump model.py:Net --stage nope", "invalid choice"),
        ("dump model.py:Net -i 8x4 -o model.py", "will not write over"),
        ("dump absent.jitgraph", "cannot read absent.jitgraph"),
        ("check model.py", "must be FILE:NAME"),
        ("run", "required: script "),
    ],
)
def test_mistakes_get_one_line_and_status_2(jitgraph, args, cause):
    done = jitgraph(*args.split(), status=2)
    (line,) = done.stderr.removeprefix("importing\n").splitlines()
    assert cause in line and not done.stdout


def test_a_shape_error_shows_only_the_users_frames(jitgraph):
    error = jitgraph("dump", "model.py:Net", "-i", "8x5", status=1, JITGRAPH_DEBUG="0").stderr
    assert [Path(file).name for file in re.findall(r'File "(.*)"', error)] == ["model.py"] and "float32[8, 5]" in error


def test_awkward_source_files(jitgraph, tmp_path):
    (folder := tmp_path / "mön: dèle").mkdir()
    (folder / "helper.py").write_bytes("# coding: latin-1\ndef double(é):\n  return é + é\n".encode("latin-1"))
    source = "\ufefffrom helper import double\r\n\r\ndef 模型(x):\r\n\tgröße = double(x).exp()\r\n\treturn größe"
    (folder / "random.py").write_bytes(source.encode())
    text = jitgraph("dump", f"{folder}/random.py:模型", "-i", "3").stdout
    assert re.search(r"add\(%x, %x\) +# helper.py:3\n +%größe: .*# random.py:4", text)


def test_a_file_in_a_package(jitgraph, tmp_path):
    (tmp_path / "zoo").mkdir()
    for name, source in {
        "__init__": "",
        "parts": "K = 3.0",
        "net": "from .parts import K\nf = lambda x: x * K",
    }.items():
        (tmp_path / "zoo" / f"{name}.py").write_text(source)
    assert "mul(%x, 3.0)" in jitgraph("dump", "zoo/net.py:f", "-i", "2").stdout


def test_run(jitgraph, tmp_path):
    assert jitgraph("run", "train.py", "--help", "-x").stdout == "arguments ['--help', '-x']\n"
    assert jitgraph("run", "model.py", status=1).stderr == "the main block ran\n"
    (tmp_path / "stop.py").write_text("import pickle\nclass A: pass\npickle.dumps(A())\nraise SystemExit(7)")
    jitgraph("run", "stop.py", status=7)


def test_explain(jitgraph):
    report = jitgraph("explain", "train.py").stdout
    assert "1 compile, 1 recompile, 1 fallback" in report
    assert re.search(r"recompile project .*\bx\b.*16", report) and re.search(r"fallback .*train.py:13.*numpy", report)


def test_profile(jitgraph, tmp_path):
    report = jitgraph("profile", "train.py", "--trace", "trace.json", "--", "--top").stdout
    assert "arguments ['--top']" in report and "GFLOP/s" in report and "(project): 3 calls" in report
    assert re.search(r"matmul +train.py:8", report)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"].startswith("program") for event in events) == 4
    assert all(event["ph"] == "X" and event["dur"] >= 0 and event["ts"] >= 0 for event in events)
    assert next(event for event in events if event["name"].startswith("matmul"))["args"]["flops"] >= 2 * 8 * 4 * 2


def test_cache(jitgraph, tmp_path):
    cache = {"JITGRAPH_CACHE_DIR": str(tmp_path / "cache")}
    jitgraph("run", "train.py", **cache)
    entries = int(re.search(r"entries +(\d+)", jitgraph("cache", "info", **cache).stdout)[1])
    assert entries >= 2 and f"removed {entries} entries" in jitgraph("cache", "clear", **cache).stdout
    assert not list((tmp_path / "cache").iterdir())


def test_check_compares_outputs_gradients_and_state(jitgraph):
    report = jitgraph("check", "model.py:Net", "-i", "f32[None,4]").stdout
    assert re.findall(r"^ok +(.*?)  ", report, re.MULTILINE) == [
        "output",
        *(f"gradient of {name}" for name in ("input 0", "fc.weight", "fc.bias")),
    ]
    assert re.search(r"ok +\S*weight afterwards", jitgraph("check", "model.py:step").stdout)


def test_check_names_the_first_op_that_differs(jitgraph):
    report = jitgraph("check", "model.py:two_faced", "-i", "5", status=1).stdout
    assert "MISMATCH  output" in report and re.search(r"traces differently.*`cos`:\n.*\n +model.py:41", report)
    report = jitgraph("check", "model.py:chaotic", "-i", "300", status=1).stdout
    assert re.search(r"In native code, the first op that differs is `(sin|mul)`:\n.*\n +model.py:47", report)
