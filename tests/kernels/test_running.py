"""Threads, forks and the cache of compiled code."""

import os
import subprocess
import sys
import time

import pytest

from plainfeat.kernels.threads import run_in_parts, thread_count

CALLER = """
from plainfeat.kernels.callee import answer
from plainfeat.kernels.compiling import kernel

@kernel
def ask():
    return answer()
"""
CALLEE = """
from plainfeat.kernels.compiling import step

@step
def answer():
    return {}
"""


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("PLAINFEAT_THREADS", "3")


def python(code: str) -> subprocess.CompletedProcess:
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, check=True, timeout=120)


def test_the_thread_count_can_be_set(monkeypatch):
    assert thread_count() == 3
    monkeypatch.setenv("PLAINFEAT_THREADS", "many")
    assert thread_count() >= 1


def test_nested_parts_finish_and_keep_their_order():
    assert run_in_parts(lambda n: sum(run_in_parts(abs, range(n))), range(9)) == [sum(range(n)) for n in range(9)]


def test_an_error_in_any_part_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_in_parts(lambda n: time.sleep(0.001) or 1 / n, [3, 2, 1, 0, 4])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_threads_of_its_own():
    python(
        "import os, threading\n"
        "from plainfeat.kernels.threads import run_in_parts\n"
        "meet = threading.Barrier(3, timeout=30).wait\n"
        "run_in_parts(lambda _: meet(), range(3))\n"
        "if os.fork() == 0:\n"
        "    run_in_parts(lambda _: meet(), range(3))\n"
        "    os._exit(0)\n"
        "assert os.wait()[1] == 0\n"
    )


def test_code_is_cached_until_a_callee_changes(tmp_path):
    def ask(answer: int) -> tuple[int, bool]:
        (tmp_path / "callee.py").write_text(CALLEE.format(answer))
        done = python(
            f"import plainfeat.kernels as k; k.__path__.append({str(tmp_path)!r})\n"
            "from plainfeat.kernels.caller import ask; print(ask())"
        )
        return int(done.stdout), "compiling" in done.stderr

    (tmp_path / "caller.py").write_text(CALLER)
    assert [ask(1), ask(1), ask(2)] == [(1, True), (1, False), (2, True)]


def test_formulas_on_a_flat_table_load_neither_numba_nor_scikit_learn():
    python(
        "import sys, plainfeat as pf\n"
        "pf.FeatureSet({'twice': pf.col('x') * 2}).compute({'x': [1]})\n"
        "assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
