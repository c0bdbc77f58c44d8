"""The `jitgraph` command, as a user runs it."""

import json
import multiprocessing
import os
import pty
import re
import subprocess
import sys
import warnings
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jitgraph.cli._comparison  # the tracer and the back end, once here rather than in each fork
from jitgraph.cli import main
from jitgraph.cli._main import _COMMANDS
from jitgraph.ir import ops
from jitgraph.ir.builder import context

FIXTURE = Path(__file__).parents[1] / "export" / "fixtures" / "version1.jitgraph"

MODEL = """\
import sys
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
    different = sys.modules["jitgraph"].planted(same)
    return different + 1


def chaotic(x):
    for _ in range(60):
        x = paddle.sin(x * 9)
    return x


def doubling(x):
    if x.abs().sum() > 0:
        x = x * 2
    return x + 1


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
    return eval('1')


for rows in (8, 8, 8, 16):
    y = project(paddle.ones([rows, 4]), paddle.ones([4, 2]))
report(y)
print("arguments", sys.argv[1:])
"""
DEEP = """\
import paddle
from paddle import nn

net = nn.Sequential(*[nn.Sequential(nn.Conv2D(2, 2, 3, padding=1), nn.BatchNorm2D(2), nn.Tanh()) for _ in range(8)])
optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())


@paddle.jit.to_static
def step(x):
    loss = (net(x) - x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss


def logarithm(x):
    return paddle.log(x)


if __name__ == "__main__":
    step(paddle.randn([8, 2, 6, 6]))
"""
CALLING = """\
import numpy as np
import paddle
rng = np.random.default_rng(0)


@paddle.jit.to_static(full_graph=True)
def noisy(x):
    noise = paddle.to_tensor(rng.normal(size=4), "float32")
    y = paddle.tanh(x + noise)
    middle = paddle.to_tensor(np.median(y.numpy()))
    print("middle", middle.item())
    return y * middle


if __name__ == "__main__":
    for _ in range(3):
        noisy(paddle.ones([4]))
"""


@pytest.fixture
def cli(tmp_path):
    (tmp_path / "deep.py").write_text(DEEP)
    (tmp_path / "calling.py").write_text(CALLING)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "train.py").write_text(SCRIPT)

    def run(*args, status=0, **environment):
        """In a forked process, which is as separate as a new one and has jitgraph imported already."""
        child = multiprocessing.get_context("fork").Process(target=_command, args=(args, tmp_path, environment))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child.start()
        child.join()
        done = SimpleNamespace(**{name: (tmp_path / name).read_text("utf-8") for name in ("stdout", "stderr")})
        assert child.exitcode == status, done.stdout + done.stderr
        return done

    return run


def _command(args, folder, environment):
    os.chdir(folder)
    os.environ.update(environment)
    sys.stdout, sys.stderr = (open(name, "w", encoding="utf-8") for name in ("stdout", "stderr"))
    sys.exit(main(list(map(str, args))))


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
def test_dump_stages(cli, stage, pattern):
    text = cli("dump", "model.py:Net", "--input", "8x4", "--stage", stage).stdout
    assert re.search(pattern, text) and "importing" not in text and "\x1b" not in text


def test_dump_other_targets(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 5)))
    assert "float64[2, 5] = mul(%x, %x)" in cli("dump", "model.py:power", "-i", "x.npy", "-i", "=2").stdout
    assert "%x: float32[n0, 4]" in cli("dump", "model.py:step").stdout
    assert "%fc.weight: float32[2, 2]" in cli("dump", FIXTURE.with_suffix("")).stdout


def test_dump_a_script(cli):
    done = cli("dump", "train.py", "--stage", "prim", "--epochs", "2")
    assert re.findall(r"# program \d of 2: project.*\nprogram\(%x: float32\[(\d+)", done.stdout) == ["8", "16"]
    assert "arguments ['--epochs', '2']" in done.stderr


def test_dump_formats(cli, tmp_path):
    graph = json.loads(cli("dump", "model.py:net", "-i", "8x4", "--format", "json", "--stage", "fused").stdout)
    assert graph["version"] == 1 and {cluster["kind"] for cluster in graph["clusters"]} == {"region", "kernel"}
    ops = [(graph["nodes"][edge["source"]]["op"], graph["nodes"][edge["target"]]["op"]) for edge in graph["edges"]]
    assert ("add", "tanh") in ops
    cli("dump", "train.py", "-o", "page.html", PATH="")
    assert (tmp_path / "page.html").read_text().count("<main") == 2
    assert "apt install graphviz" in cli("dump", FIXTURE, "--format", "svg", status=2, PATH="").stderr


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
def test_mistakes_get_one_line_and_status_2(cli, args, cause):
    done = cli(*args.split(), status=2)
    (line,) = done.stderr.removeprefix("importing\n").splitlines()
    assert cause in line and not done.stdout


def test_a_shape_error_shows_only_the_users_frames(cli):
    error = cli("dump", "model.py:Net", "-i", "8x5", status=1, JITGRAPH_DEBUG="0").stderr
    assert [Path(file).name for file in re.findall(r'File "(.*)"', error)] == ["model.py"] and "float32[8, 5]" in error


def test_awkward_source_files(cli, tmp_path):
    (folder := tmp_path / "mön: dèle").mkdir()
    (folder / "helper.py").write_bytes("# coding: latin-1\ndef double(é):\n  return é + é\n".encode("latin-1"))
    source = "\ufefffrom helper import double\r\n\r\ndef 模型(x):\r\n\tgröße = double(x).exp()\r\n\treturn größe"
    (folder / "random.py").write_bytes(source.encode())
    text = cli("dump", f"{folder}/random.py:模型", "-i", "3").stdout
    assert re.search(r"add\(%x, %x\) +# helper.py:3\n +%größe: .*# random.py:4", text)


def test_a_file_in_a_package(cli, tmp_path):
    (tmp_path / "zoo").mkdir()
    for name, source in {
        "__init__": "",
        "parts": "K = 3.0",
        "net": "from .parts import K\nf = lambda x: x * K",
    }.items():
        (tmp_path / "zoo" / f"{name}.py").write_text(source)
    assert "mul(%x, 3.0)" in cli("dump", "zoo/net.py:f", "-i", "2").stdout


def test_run(cli, tmp_path):
    assert cli("run", "train.py", "--help", "-x").stdout == "arguments ['--help', '-x']\n"
    assert cli("run", "model.py", status=1).stderr == "the main block ran\n"
    (tmp_path / "stop.py").write_text("import pickle\nclass A: pass\npickle.dumps(A())\nraise SystemExit(7)")
    cli("run", "stop.py", status=7)


def test_explain(cli):
    report = cli("explain", "train.py").stdout
    assert "1 compile, 1 recompile, 1 fallback" in report
    assert re.search(r"recompile project .*\bx\b.*16", report) and re.search(r"fallback .*train.py:13.*eval", report)


def test_profile(cli, tmp_path):
    report = cli("profile", "train.py", "--trace", "trace.json", "--", "--top").stdout
    assert "arguments ['--top']" in report and "GFLOP/s" in report and "(project): 3 calls" in report
    assert re.search(r"matmul +train.py:8", report)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"].startswith("program") for event in events) == 4
    assert all(event["ph"] == "X" and event["dur"] >= 0 and event["ts"] >= 0 for event in events)
    assert next(event for event in events if event["name"].startswith("matmul"))["args"]["flops"] >= 2 * 8 * 4 * 2


def test_cache(cli, tmp_path):
    cache = {"JITGRAPH_CACHE_DIR": str(tmp_path / "cache")}
    cli("run", "train.py", **cache)
    entries = int(re.search(r"entries +(\d+)", cli("cache", "info", **cache).stdout)[1])
    assert entries >= 2 and f"removed {entries} entries" in cli("cache", "clear", **cache).stdout
    assert not list((tmp_path / "cache").iterdir())


def test_check_compares_outputs_gradients_and_state(cli):
    report = cli("check", "model.py:Net", "-i", "f32[None,4]").stdout
    assert re.findall(r"^ok +(.*?)  ", report, re.MULTILINE) == [
        "output",
        *(f"gradient of {name}" for name in ("input 0", "fc.weight", "fc.bias")),
    ]
    assert re.search(r"ok +\S*weight afterwards", cli("check", "model.py:step").stdout)


def test_check_needs_no_fork(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("jitgraph.codegen.system.process.START_METHOD", "spawn")
    unseeded = "import numpy\nnet = Net()\nnet.fc.bias.set_value(numpy.random.default_rng().random(3, 'float32'))\n"
    (tmp_path / "model.py").write_text(MODEL + unseeded)
    done = cli("check", "model.py:net", "-i", "f32[None,4]")
    assert "agree on 4 values" in done.stdout and done.stderr.count("importing") == 1


def test_check_names_the_first_op_that_differs(cli):
    report = cli("check", "model.py:chaotic", "-i", "300", "--tolerance", "1e-4", status=1).stdout
    assert re.search(r"In native code, the first op that differs is `(sin|mul)`:\n.*\n +model.py:47", report)


def test_check_finds_a_planted_fault_inside_a_branch(cli, monkeypatch):
    monkeypatch.setattr(ops.mul, "evaluate", lambda x, y: x * y + (y == 2))
    report = cli("check", "model.py:doubling", "-i", "4", status=1).stdout
    assert re.search(r"first op that differs is `mul`:\n.*\n +model.py:53:  x = x \* 2", report)


def test_check_tells_amplified_rounding_from_a_fault(cli, monkeypatch):
    report = cli("check", "deep.py:step", "-i", "8x2x6x6", "--full").stdout
    assert re.search(r"^rounding +net.\d.0.bias afterwards .*eager code moves by", report, re.MULTILINE)
    assert "MISMATCH" not in report and "--full" not in report
    assert "amplifies rounding" in cli("check", "model.py:chaotic", "-i", "300").stdout
    monkeypatch.setattr(ops.sqrt, "evaluate", lambda x: np.sqrt(x) * 1.5)
    report = cli("check", "deep.py:step", "-i", "8x2x6x6", status=1).stdout
    assert re.search(r"^MISMATCH .*weight afterwards", report, re.MULTILINE) and "--full lists them" in report


def test_check_reports_a_nan_as_such(cli, monkeypatch):
    report = cli("check", "deep.py:logarithm", "-i", "20").stdout
    assert re.search(r"^NaN +output +\S+ +\d+ NaN in both runs", report, re.MULTILINE)
    assert re.search(r"Eagerly, `log` gave a NaN.\n.*deep.py:\d+:  return paddle.log", report)
    monkeypatch.setattr(ops.log, "evaluate", lambda x: np.log(abs(x)))
    report = cli("check", "deep.py:logarithm", "-i", "20", status=1).stdout
    assert re.search(r"MISMATCH +output .*finite eagerly, \d+ NaN when compiled", report)


def test_profile_sums_by_layer_and_by_line(cli):
    report = cli("profile", "deep.py", "--top", "0").stdout
    _, kernels, layers, lines = report.strip().split("\n\n")
    assert re.search(r"deep.py:\d+ in net.3.0, backward", kernels)
    shares = {row.split()[-1]: float(row.split("%")[0]) for row in layers.splitlines()[1:]}
    assert shares["net"] + shares["layer)"] == pytest.approx(100, abs=1)
    assert sum(shares[f"net.{block}"] for block in range(8)) == pytest.approx(shares["net"], abs=1)
    assert re.search(r"\d .?s +[\d.]+ .?s +net.3.0\n", layers)
    assert re.search(r"\d .?s +- +deep.py:\d+  optimizer.step\(\)", lines)


def test_dump_folds_repeated_blocks(cli):
    folded, whole = (cli("dump", "deep.py:step", "-i", "8x2x6x6", *flag).stdout for flag in ([], ["--full"]))
    assert "# ... net.1: the ops of net.0 (" in folded and "# ... net.2 to net.7: likewise" in folded
    assert re.search(r"# \.\.\. the last \d+ lines \d+ more times", folded) and "# ..." not in whole
    assert folded.count("\n") < whole.count("\n") / 4 and max(map(len, folded.splitlines())) <= 120
    statements = [len(re.findall(r" = \w+\(", text)) for text in (folded, whole)]
    assert statements[0] + sum(map(int, re.findall(r"\((\d+) lines", folded))) == statements[1]


def test_dump_a_model_with_no_source_of_its_own(cli):
    assert re.search(r"= tanh\(.*  # in 0.2\n", cli("dump", "deep.py:net", "-i", "8x2x6x6").stdout)


def test_each_tool_shows_callbacks(cli):
    assert re.search(
        r"calls back .*`rng.normal` \(calling.py:8\).*median` \(calling.py:10\)", cli("explain", "calling.py").stdout
    )
    table = cli("profile", "calling.py", "--top", "1").stdout.split("each  callback\n")[1]
    assert re.search(r"% +[\d.]+ .?s +[34] +[\d.]+ .?s +\S*median +calling.py:10", table) and "print" in table
    for target in (["calling.py"], ["calling.py:noisy", "-i", "4"]):
        text = cli("dump", *target).stdout
        assert re.search(r'callback\(.*\s*label="\S*median".*\s*.*# calling.py:10', text) and " = mul(" in text


def test_check_with_callbacks(cli, monkeypatch):
    assert "agree on 2 values" in cli("check", "calling.py:noisy", "-i", "4").stdout
    monkeypatch.setattr(ops.mul, "evaluate", lambda x, y: x * y + 1)
    report = cli("check", "calling.py:noisy", "-i", "4", status=1).stdout
    assert re.search(r"In native code, the first op that differs is `mul`:\n.*\n +calling.py:12", report)


def test_check_finds_a_function_that_traces_wrongly(cli, monkeypatch):
    library = {"__name__": "jitgraph.planted", "context": context}
    exec("planted = lambda x: x.cos() if context.builder else x.sin()", library)
    monkeypatch.setattr(jitgraph, "planted", library["planted"], raising=False)
    report = cli("check", "model.py:two_faced", "-i", "5", status=1).stdout
    assert "MISMATCH  output" in report and re.search(r"traces differently.*`cos`:\n.*\n +model.py:41", report)
