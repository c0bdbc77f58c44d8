"""The on-disk cache of object code."""

import ctypes
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from jitgraph.codegen import cache
from jitgraph.codegen.llvm.link import QUICK, Library
from jitgraph.codegen.target import target_for


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JITGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def was_cached(number, cpu="host"):
    library = Library({f"define i64 @number() {{ ret i64 {number} }}": QUICK}, target_for(cpu, 1), ["number"], {})
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("number"))() == number
    return library.from_cache


def test_code_is_keyed_on_its_text_and_cpu():
    assert [was_cached(1), was_cached(1), was_cached(2)] == [False, True, False]
    assert not was_cached(1, "x86-64" if target_for("host", 1).is_x86 else "aarch64")
    assert cache.info().entries == 3


def test_an_entry_of_version_1_loads(folder):
    folder.mkdir()
    key = "ab" * 32
    (folder / f"{key}.object").write_bytes(
        b"jitgraph object 1\n" + hashlib.sha256(key.encode() + b"xy").digest() + b"xy"
    )
    assert cache.load(key) == b"xy"


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"?", lambda b: b.replace(b"object 1", b"object 2")]
)
def test_a_damaged_entry_is_replaced(folder, damage):
    was_cached(1)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [was_cached(1), was_cached(1)] == [False, True]


def test_an_entry_under_another_name_is_not_used(folder):
    was_cached(1), was_cached(2)
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert sorted([was_cached(1), was_cached(2)]) == [False, True]


def test_an_unusable_directory_is_harmless(folder):
    folder.write_text("a file, not a directory")
    assert [was_cached(1), was_cached(1)] == [False, False]
    assert cache.clear().entries == 0


def test_writers_at_once_leave_one_whole_entry(folder):
    key, code = cache.key_for("shared"), os.urandom(100_000)

    def store_and_load(_):
        cache.store(key, code)
        return cache.load(key)

    with ThreadPoolExecutor(4) as pool:
        loaded = set(pool.map(store_and_load, range(40)))
    # Windows does not open a file while it is being replaced, which only costs a compilation.
    assert loaded - ({None} if os.name == "nt" else set()) == {code}
    assert len(list(folder.iterdir())) == 1


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 4 << 20)
    keys = [cache.key_for(str(number)) for number in range(6)]
    for age, key in enumerate(keys):
        cache.store(key, bytes(1 << 20))
        os.utime(folder / f"{key}.object", (age, age))
        cache.load(keys[0])
    assert [cache.load(key) is not None for key in keys] == [True, False, False, False, True, True]


def test_clear_leaves_other_files(folder):
    was_cached(1)
    (folder / "notes.object").write_text("mine")
    assert cache.clear().entries == 1
    assert [path.name for path in folder.iterdir()] == ["notes.object"]
