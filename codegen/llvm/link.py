"""From LLVM text to machine code in this process.

The system may map sections and libraries any distance apart. JITLink gives an object one mapping, and reaches
everything else through stubs. On Windows llvmlite has only RuntimeDyld, which does neither, so there the code is
compiled in the large model, in which every address has 64 bits.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from jitgraph.codegen import cache
from jitgraph.codegen.system.process import compiling
from jitgraph.codegen.target import Target

QUICK, THOROUGH = 0, 2  # LLVM's optimisation levels

_library_numbers = itertools.count()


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
        with compiling:
            self._tracker = builder.link(linker(target.system), f"jitgraph{next(_library_numbers)}")
        self._unlink = weakref.finalize(self, _close, self._tracker)
        self._unlink.atexit = False  # a daemon thread may still be running the code

    def address(self, name: str) -> int:
        return int(self._tracker[name])

    def keep_forever(self) -> None:
        """Stay mapped even while the interpreter shuts down, when threads and destructors may still be in it."""
        self._unlink.detach()
        self._tracker.detach()


def _close(tracker: Any) -> None:
    with compiling:
        tracker.close()


def object_code(text: str, target: Target, level: int) -> bytes:
    with _prepared(text, target, level) as (machine, module):
        return bytes(machine.emit_object(module))


def assembly(text: str, target: Target) -> str:
    with _prepared(text, target, THOROUGH) as (machine, module):
        return str(machine.emit_assembly(module))


@contextmanager
def _prepared(text: str, target: Target, level: int) -> Iterator[tuple[Any, Any]]:
    # A context of its own, because a context never frees the constants and types of its modules.
    with compiling, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = target_machine(target, level)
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
def target_machine(target: Target, level: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, options = target.triple, {"reloc": "pic", "codemodel": "small"}
    if target.system == "windows":
        # ELF, since RuntimeDyld's COFF relocations count 32 bits from the first section.
        triple, options = f"{triple}-elf", {"reloc": "static", "codemodel": "large"}
    return llvm.Target.from_triple(triple).create_target_machine(target.cpu, target.features, level, **options)


@functools.cache
def linker(system: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=system != "windows")
