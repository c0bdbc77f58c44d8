"""Public names are promised for ever, so docs/api.md lists every one, and nothing else shows."""

import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jitgraph
from jitgraph import nn, optimizer
from jitgraph._api.declarations import DECLARED
from jitgraph._api.glossary import unexplained

REFERENCE = Path(__file__).parents[2] / "docs" / "api.md"
INTERNAL = {"jitgraph.cli", "jitgraph.codegen", "jitgraph.ir", "jitgraph.passes"}


def public_modules(module=jitgraph):
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", []), f"{module.__name__}."):
        if "._" not in found.name and found.name not in INTERNAL:
            yield from public_modules(importlib.import_module(found.name))


MODULES = {module.__name__: module for module in public_modules()}
CLASSES = {
    "jitgraph.Tensor": lambda: jitgraph.ones([2, 2]),
    "jitgraph.jit.StaticFunction": lambda: jitgraph.to_static(public_modules),
    "jitgraph.nn.Layer": nn.Layer,
    "jitgraph.optimizer.Optimizer": lambda: optimizer.SGD(parameters=nn.Linear(1, 1).parameters()),
}


def documented():
    """The names in each table row, under the module or class that its first cell or its heading gives."""
    names, owner = {}, None
    for line in REFERENCE.read_text(encoding="utf-8").splitlines():
        if heading := re.match(r"(?:##|\|) `(jitgraph[\w.]*)`", line):
            owner = heading[1]
        elif line.startswith("## "):
            owner = None
        if owner and line.startswith("|"):
            names.setdefault(owner, []).extend(re.findall(r"`(\w+)`", line.split("|")[2]))
    return {owner: sorted(listed) for owner, listed in names.items()}


def visible(item):
    # Once a test has installed the alias, Tensor has properties that only say which Paddle method is missing.
    return sorted(name for name in dir(item) if not name.startswith("_") and hasattr(item, name))


def test_the_reference_covers_every_module():
    assert sorted(documented()) == sorted(MODULES | CLASSES)


@pytest.mark.parametrize("name", MODULES)
def test_a_module_shows_exactly_its_documented_names(name):
    module = MODULES[name]
    assert sorted(module.__all__) == visible(module) == documented()[name]
    assert {key for key in vars(module) if key[0] != "_" and f"{name}.{key}" not in INTERNAL} == set(module.__all__)


@pytest.mark.parametrize("name", CLASSES)
def test_an_object_shows_exactly_its_documented_names(name):
    assert visible(CLASSES[name]()) == documented()[name]


def test_optimizers_add_only_paddles_names():
    parameters = nn.Linear(1, 1).parameters()
    of_lbfgs = set("history_size line_search_fn max_eval max_iter state tolerance_change tolerance_grad".split())
    for name in set(optimizer.__all__) - {"Optimizer", "lr"}:
        made = getattr(optimizer, name)(learning_rate=0.1, parameters=parameters)
        added = set(visible(made)) - set(documented()["jitgraph.optimizer.Optimizer"])
        assert added == (of_lbfgs if name == "LBFGS" else set()), name


def test_public_names_are_our_own_and_have_docstrings():
    for module in MODULES.values():
        for name in module.__all__:
            item = getattr(module, name)
            if callable(item) or inspect.ismodule(item):
                assert inspect.getmodule(item).__name__.startswith("jitgraph"), name
                assert item.__doc__, name


def test_a_public_name_explains_each_of_its_arguments():
    items = {name: item for name, (item, _) in DECLARED["jitgraph.Tensor"].items() if name[0] != "_"}
    items |= {f"{path}.{name}": getattr(module, name) for path, module in MODULES.items() for name in module.__all__}
    del items["jitgraph.static.BuildStrategy"]  # none of its fields has any effect
    # An in-place form points to its function.
    items = {name: item for name, item in items.items() if name[-1] != "_" or name[:-1] not in items}
    missing = {name: unexplained(item) for name, item in items.items() if callable(item)}
    assert {name: parameters for name, parameters in missing.items() if parameters} == {}


def test_the_stubs_and_the_reference_are_up_to_date():
    script = REFERENCE.parents[1] / "scripts" / "generate_api.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
