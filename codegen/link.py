"""From LLVM text to machine code in this process."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from jitgraph.codegen import cache
from jitgraph.codegen.target import Target

QUICK, THOROUGH = 0, 2  # LLVM's optimisation levels

_library_numbers = itertools.count()

# A child must not inherit LLVM in the middle of another thread's compilation.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=lambda: _reset_lock())


def _reset_lock() -> None:
    _lock._at_fork_reinit()  # type: ignore[attr-defined]


class Library:
    """Linked code. It is unmapped when this object is dropped."""

    def __init__(
        self, modules: Mapping[str, int], target: Target, exports: Iterable[str], imports: Mapping[str, int]
    ) -> None:
        """`modules` maps the text of each to how hard LLVM should work on it: QUICK or THOROUGH."""
        if not target.runs_here:
            raise RuntimeError(f"this machine cannot run code for JITGRAPH_CPU={target.cpu}; unset it to use the host")
        versions = llvmlite.__version__, str(llvm.llvm_version_info)
        builder = llvm.JITLibraryBuilder().add_current_process()
        self.from_cache = True
        for text, level in modules.items():
            key = cache.key_for(*versions, target.triple, target.cpu, target.features, str(level), text)
            if (code := cache.load(key)) is None:
                cache.store(key, code := object_code(text, target, level))
                self.from_cache = False
            builder.add_object_img(code)
        for name in exports:
            builder.export_symbol(name)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        with _lock:
            self._tracker = builder.link(_linker(), f"jitgraph{next(_library_numbers)}")

    def address(self, name: str) -> int:
        return int(self._tracker[name])

    def keep_forever(self) -> None:
        """Stay mapped even while the interpreter shuts down, when threads and destructors may still be in it."""
        self._tracker.detach()


def object_code(text: str, target: Target, level: int) -> bytes:
    with _prepared(text, target, level) as (machine, module):
        return bytes(machine.emit_object(module))


def assembly(text: str, target: Target) -> str:
    with _prepared(text, target, THOROUGH) as (machine, module):
        return str(machine.emit_assembly(module))


@contextmanager
def _prepared(text: str, target: Target, level: int) -> Iterator[tuple[Any, Any]]:
    # A context of its own, because a context never frees the constants and types of its modules.
    with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _machine(target.triple, target.cpu, target.features, level)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if level != QUICK:
            # The text is already vectorised. The stock pipelines double the compile time and gain nothing.
            with llvm.create_new_module_pass_manager() as passes:
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
        yield machine, module


@functools.cache
def _machine(triple: str, cpu: str, features: str, level: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=level, reloc="pic", codemodel="small"
    )


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()
