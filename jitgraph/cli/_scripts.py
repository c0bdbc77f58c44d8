"""Runs the user's Python files, in which `import paddle` means jitgraph."""

from __future__ import annotations

import ast
import importlib
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType

from jitgraph.cli._errors import UsageError
from jitgraph.cli._to_static_option import Definition, Importer, decorate


def run_script(path: str, args: Sequence[str], to_static: Sequence[str] = ()) -> int:
    """Do what `python path args` would, and give its exit status."""
    targets = list(dict.fromkeys(map(Definition.parse, to_static)))
    own = [target for target in targets if target.module in ("__main__", Path(path).stem)]
    code = _compile(path, own)
    _prepare(path, args, Path(path).resolve().parent)
    sys.meta_path.insert(0, importer := Importer([target for target in targets if target not in own]))
    status = _run(code)
    if status == 0 and importer.waiting:
        target = importer.waiting[0]
        raise UsageError(f"--to-static {target}: the script never imported {target.module}")
    return status


def _run(code: CodeType) -> int:
    try:
        _execute(code, "__main__", None)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        show_error(error)
        return 130
    except BrokenPipeError:
        raise
    except Exception as error:
        show_error(error)
        return 1
    return 0


def import_file(path: str) -> ModuleType:
    """The file as a module that can import its siblings, and those of its package by relative name."""
    code, file = _compile(path), Path(path).resolve()
    root, packages = file.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, packages = root.parent, [root.name, *packages]
    if packages:
        sys.path.insert(0, str(root))
    _prepare(path, [], file.parent)
    name = ".".join([*packages, file.stem])
    # A file called `random.py` must not replace the module of that name.
    return _execute(code, f"{name}_" if name in sys.modules else name, ".".join(packages))


def show_error(error: BaseException) -> None:
    """Print a traceback of the user's frames, or with JITGRAPH_DEBUG=1 of all."""
    from jitgraph.jit._errors import tidy

    traceback.print_exception(tidy(error))


def _compile(path: str, targets: Sequence[Definition] = ()) -> CodeType:
    try:
        source = Path(path).read_bytes()  # as bytes, so that Python honours a BOM or a coding line
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if source.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UsageError(f"{path} is in UTF-16, which Python does not read; save it as UTF-8")
    try:
        tree = ast.parse(source, os.path.abspath(path))
        for target in targets:
            decorate(tree, target)
        return compile(tree, os.path.abspath(path), "exec", dont_inherit=True)
    except SyntaxError as error:
        where = f"{path}:{error.lineno}" if error.lineno else path
        raise UsageError(f"{where} is not valid Python: {error.msg}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid Python: {error}") from None


def _prepare(path: str, args: Sequence[str], folder: Path) -> None:
    importlib.import_module("jitgraph.compat").install_as_paddle()
    sys.argv = [path, *args]
    sys.path[:0] = [str(folder), str(Path(__file__).with_name("_for_children"))]


def _execute(code: CodeType, name: str, package: str | None) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = code.co_filename, package
    exec(code, vars(module))
    return module
