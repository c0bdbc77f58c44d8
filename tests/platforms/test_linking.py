"""Code for other systems compiles and links here, and calls only what those systems have."""

import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from ir_samples import SAMPLES
from native import traced

from jitgraph.codegen import llvm_text
from jitgraph.codegen.llvm import link
from jitgraph.codegen.runtime import runtime_text
from jitgraph.codegen.system import process
from jitgraph.codegen.target import Target, target_for
from jitgraph.ir import ops
from jitgraph.passes.pipeline import optimize

MACOS = Target("arm64-apple-macosx11.0", "apple-m1", "+neon", 4)
WINDOWS = Target("x86_64-pc-windows-msvc", "nehalem", "+sse4.2", 4)

# No compiler's runtime library is among these, since a Python process need not have one.
C_LIBRARY = set("memcmp memcpy memmove memset".split())
C_MATHS = {
    name + suffix
    for name in "acos acosh asin asinh atan atan2 atanh cos cosh erf exp expm1 fma fmod log log10 log1p log2".split()
    + "pow sin sinh tan tanh".split()
    for suffix in ("", "f")
}
LIBSYSTEM = set(
    """bzero clock_gettime free memset_pattern16 posix_memalign pthread_cond_init pthread_cond_signal pthread_cond_wait
    pthread_create pthread_join pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock sched_yield""".split()
)
KERNEL32_AND_UCRT = set(
    """AcquireSRWLockExclusive CloseHandle CreateThread GetCurrentProcessorNumber GetTickCount64
    InitializeConditionVariable InitializeSRWLock QueryPerformanceCounter QueryPerformanceFrequency
    ReleaseSRWLockExclusive SleepConditionVariableSRW SwitchToThread WaitForSingleObject WakeConditionVariable
    __chkstk _aligned_free _aligned_malloc""".split()
)


def halves(x, w):
    return [ops.cast(ops.tanh(ops.matmul(ops.cast(x, w.dtype), ops.transpose(w))), x.dtype)]


@pytest.fixture(scope="module")
def programs():
    samples = [SAMPLES[name]()[0] for name in ("elementwise_float32", "indexing", "branch")]
    return [*map(optimize, samples), traced(halves, [np.ones((67, 300), "float16"), np.ones((129, 300), "float32")])]


def linked(code, target, imports):
    """The address of the entry point. Mach-O puts an underscore before each name."""
    prefix, entry = "_" * (target is MACOS), "jitgraph_enter" if b"jitgraph_enter" in code else "main"
    builder = llvm.JITLibraryBuilder().add_object_img(code).export_symbol(prefix + entry)
    for name, address in imports.items():
        builder.import_symbol(prefix + name, address)
    with process.compiling:
        # JITLink goes by the object's format. A linker made for macOS would also want that system's unwinder.
        machine = link.target_machine(target_for("aarch64", 1) if target is MACOS else target, link.QUICK)
        linker = llvm.create_lljit_compiler(machine, use_jit_link=target is MACOS, suppress_errors=True)
        with builder.link(linker, "library") as library:
            return library[prefix + entry]


@pytest.mark.skipif(sys.platform == "win32", reason="llvmlite has no JITLink there")
@pytest.mark.parametrize(
    ("target", "offered"), [(MACOS, LIBSYSTEM), (WINDOWS, KERNEL32_AND_UCRT)], ids=["macos", "windows"]
)
def test_code_links_against_what_the_system_has(programs, target, offered):
    for text in (runtime_text(target), *(llvm_text(program, target) for program in programs)):
        code = link.object_code(text, target, link.THOROUGH)
        declared = re.findall(r"^declare .*?@((?:Py|jitgraph_)\w+)", text, re.M)
        # Nothing else can be found, and each is a terabyte from the last: far beyond the reach of a branch.
        names = sorted({*declared, *offered, *C_LIBRARY, *C_MATHS})
        assert linked(code, target, {name: number << 40 for number, name in enumerate(names, 1)})
        with pytest.raises(RuntimeError):
            linked(code, target, {})


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on where Linux puts a mapping")
def test_a_large_array_between_the_free_pages_does_not_stop_the_linker():
    script = """if True:
        import ctypes, mmap, numpy as np
        from jitgraph.codegen import compile_program
        from jitgraph.ir import ops, replay, types

        def compile_one(size):
            type = types.TensorType(types.FLOAT32, (size,))
            executable = compile_program(replay.trace(lambda x: [ops.tanh(x)], [type]))
            assert not executable(np.zeros(size, "float32"))[0].any()
            return executable

        def address(mapping):
            return ctypes.addressof(ctypes.c_char.from_buffer(mapping))

        kept, wall, pages = [compile_one(1)], mmap.mmap(-1, 3 << 30), []
        for free in (1, 2, 3):
            while len(pages) < 20_000 and address(page := mmap.mmap(-1, mmap.PAGESIZE)) > address(wall):
                pages.append(page)
            del pages[-free:]
            kept.append(compile_one(1 + free))
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
