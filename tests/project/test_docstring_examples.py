"""The examples in docstrings run, and give what they show."""

import ast
import doctest
import importlib
from pathlib import Path

import pytest

import jitgraph

PACKAGE = Path(jitgraph.__file__).parent
MODULES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


def docstrings(module):
    """From the source, since a public name is given the module that exports it."""
    tree = ast.parse(Path(module.__file__).read_text(encoding="utf-8"))
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return {node.name: text for node in nodes if ">>> " in (text := ast.get_docstring(node) or "")}


@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, runner = importlib.import_module(name), doctest.DocTestRunner()
    for title, text in docstrings(module).items():
        runner.run(doctest.DocTestParser().get_doctest(text, {"jitgraph": jitgraph}, title, module.__file__, 0))
    assert runner.tries and not runner.failures
