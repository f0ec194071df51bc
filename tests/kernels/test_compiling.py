"""The cache of machine code is a convenience: nothing in it, or about its disk, can fail a run."""

import errno
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core import caching
from numba.core.dispatcher import Dispatcher

from plainfeat.kernels.compiling import kernel


def new_kernel():
    """As a new process would make it."""

    def twice(number):
        return 2 * number

    return kernel(twice)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda _: b"", lambda _: b"junk"])
def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path, suffix, damage):
    assert new_kernel()(2) == 4
    (file,) = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert new_kernel()(3) == 6
    healed = new_kernel()
    assert (healed(4), sum(healed._compiled.stats.cache_hits.values())) == (8, 1)


def test_threads_that_call_a_kernel_at_the_same_moment_all_use_the_cache(monkeypatch):
    assert new_kernel()(2) == 4
    enable_caching = Dispatcher.enable_caching
    monkeypatch.setattr(Dispatcher, "enable_caching", lambda self: (time.sleep(0.2), enable_caching(self)))
    twice = new_kernel()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda number: time.sleep(number / 10) or twice(number), [0, 1])) == [0, 2]
    assert not twice._compiled.stats.cache_misses


def test_a_full_disk_costs_only_the_cache(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fail)
    assert new_kernel()(2) == 4


def test_code_that_was_saved_under_other_types_is_never_run(tmp_path):
    first = new_kernel()
    assert (first(2), first(0.25)) == (4, 0.5)
    one, other = sorted(tmp_path.rglob("*.nbc"))
    other.write_bytes(one.read_bytes())
    assert new_kernel()(0.25) == 0.5


def test_a_cache_whose_methods_have_changed_costs_only_a_compilation(monkeypatch):
    for method in ("load_overload", "save_overload", "flush"):
        monkeypatch.setattr(caching.Cache, method, lambda self: None)
    assert new_kernel()(2) == 4


def test_a_numba_that_keeps_its_cache_elsewhere_compiles_each_time(monkeypatch, tmp_path):
    monkeypatch.setattr(Dispatcher, "enable_caching", lambda self: delattr(self, "_cache"))
    assert new_kernel()(2) == 4
    assert not any(tmp_path.rglob("*.nbc"))


def test_a_newer_numba_gets_no_llvm_instructions_or_undocumented_options(tmp_path):
    script = """
import numba, numpy as np
from plainfeat.kernels import compiling, numbering

numba.version_info = numba.version_info._replace(short=(99, 0))
assert "_nrt" not in compiling._step_options()
assert numbering.Numbering(np.array([70, 10**15, 70])).codes.tolist() == [0, 1, 0]
assert not any("llvm.prefetch" in code for code in numbering._number_by_hash._compiled.inspect_llvm().values())
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
