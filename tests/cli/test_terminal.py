import io
import re
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.main import get_command

import plainfeat as pf
from plainfeat.api.progress import progress_bar
from plainfeat.cli import app
from plainfeat.cli.terminal import plain_messages, say
from plainfeat.errors import PlainfeatWarning

ODD_NAME = "[red]pay\x1b[2J[/red]"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_help_and_import_load_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "plainfeat", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "plainfeat.cli" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "pydantic", "jinja2"}
    assert "Usage: plainfeat" in result.stdout


def test_the_version_is_the_installed_one(succeed):
    assert succeed("--version").out == f"plainfeat {version('plainfeat')}\n"
    assert pf.__version__ == version("plainfeat")


def test_the_manual_has_every_command_and_only_flags_that_exist():
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "command-line.md").read_text(encoding="utf-8")
    commands = get_command(app).commands
    assert [name for name in commands if f"`{name}`" not in manual] == []
    flags = {
        flag for command in commands.values() for each in command.params for flag in (*each.opts, *each.secondary_opts)
    }
    assert set(re.findall(r"--[a-z][a-z-]*", manual)) <= {"--help", *flags}


def test_an_unknown_flag_is_bad_input(run):
    result = run("demo", "--sed", "1")
    assert (result.status, result.out) == (2, "")
    assert "--seed" in result.err


def test_the_users_names_are_neither_markup_nor_escapes(files, succeed, refusal):
    Path("loans.csv").write_text((files / "loans.csv").read_text().replace("income", ODD_NAME, 1))
    summary = succeed("discover", "loans.csv", "--target", "size", "--include", ODD_NAME, "--max-features", 1).out
    error = refusal("discover", "loans.csv", "--target", f"{ODD_NAME}\n2")
    for text in (summary, error):
        assert "[red]pay" in text
        assert "\x1b" not in text


def test_a_console_with_few_characters_gets_the_rest(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    with plain_messages():
        say("R² 0.61")
    console.seek(0)
    assert console.read() == "R\\xb2 0.61\n"


def test_each_warning_is_shown_once(capsys):
    with plain_messages():
        for message in ("First.", "Second.", "First."):
            warnings.warn(message, PlainfeatWarning, stacklevel=1)
    assert capsys.readouterr() == ("", "Warning: First.\nWarning: Second.\n")


@pytest.mark.parametrize(("stream", "is_shown"), [(Terminal, True), (io.StringIO, False)])
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, capsys, stream, is_shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := stream())
    with progress_bar("Reading") as progress:
        progress("Choosing features", 1, 2)
    assert ("Choosing features" in screen.getvalue()) is is_shown
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("command", get_command(app).commands)
def test_every_argument_and_flag_has_help(succeed, command):
    assert f"Usage: plainfeat {command}" in succeed(command, "--help").out
    assert [each.name for each in get_command(app).commands[command].params if not each.help] == []
