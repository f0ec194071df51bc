"""The second process that compiles on a first run."""

import subprocess
import sys

import pytest

from plainfeat.cli import warm_up
from plainfeat.kernels.compiling import first_compilation_listeners


@pytest.fixture
def started(monkeypatch):
    processes, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", recorded)
    monkeypatch.setenv("PLAINFEAT_THREADS", "2")
    return processes


def compile_something():
    for listener in first_compilation_listeners:
        listener()


def test_it_starts_only_once_something_is_compiled_and_its_work_succeeds(started):
    with warm_up.compiling_ahead():
        assert started == []
        compile_something()
        assert [process.wait() for process in started] == [0]


def test_it_ends_with_the_command_even_on_an_error(started):
    with pytest.raises(KeyError), warm_up.compiling_ahead():
        raise KeyError(compile_something())
    compile_something()
    assert [process.poll() is not None for process in started] == [True]


def test_a_command_goes_on_without_it(started, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, warm_up.compiling_ahead():
        patch.setattr(sys, "executable", str(tmp_path / "gone"))
        compile_something()
    monkeypatch.setenv("PLAINFEAT_THREADS", "1")
    with warm_up.compiling_ahead():
        compile_something()
    assert started == []
