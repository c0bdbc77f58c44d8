"""The built wheel works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = {"jitgraph": "jitgraph", "ir": "jitgraph/ir", "passes": "jitgraph/passes", "codegen": "jitgraph/codegen"}

MODEL = """\
import jitgraph


@jitgraph.to_static(full_graph=True)
def gate(x):
    return jitgraph.tanh(x) if x.sum() > 0 else -x
"""
CALL = """\
import sys
import jitgraph
assert not {"llvmlite", "networkx"} & set(sys.modules), "these make the import slow"
from model import gate
assert gate(-jitgraph.ones([2])).tolist() == [1, 1] and jitgraph.jit.stats().native_calls == 1
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("jitgraph")), sep="\\n")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, since building writes beside the source."""
    source = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    (path,) = source.glob("dist/*.whl")
    return path


def test_it_holds_every_source_file_in_one_package(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    wanted = {
        f"{package}/{Path(parent, name).relative_to(ROOT / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for parent, _, names in os.walk(ROOT / folder)
        for name in names
        if name.endswith((".py", ".pyi", ".typed", ".css", ".js"))
    }
    assert packed == wanted
    assert {name.split("/")[0] for name in packed} == {"jitgraph"}


def test_it_compiles_and_dumps_from_another_directory(wheel, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel)
    (tmp_path / "model.py").write_text(MODEL)
    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}

    loaded = run(sys.executable, "-c", CALL, **elsewhere).splitlines()
    assert loaded and all(Path(file).is_relative_to(site) for file in loaded)

    listing = run(site / "bin" / "jitgraph", "dump", "model.py:gate", "--input", "float32[8,4]", **elsewhere)
    assert "tanh(%x)" in listing and "model.py:6" in listing
