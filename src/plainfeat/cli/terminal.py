"""Prints the commands' output. Results go to standard output, and everything else to standard error."""

import io
import re
import shlex
import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from plainfeat.errors import PlainfeatError, PlainfeatWarning, printable
from plainfeat.models.metrics import number_words

# The command's exit statuses: 1 if a check of the data fails, and 2 if the user's input is invalid.
FAILED_CHECK, BAD_INPUT = 1, 2
# Holds resources, such as a database connection, that stay open until the command ends.
UNTIL_EXIT = ExitStack()

# Error messages are written for Python users. A message that matches a pattern here also gets command-line advice.
_ADVICE = {
    r"pf\.(Events|Versions|Lookup)\b": "On the command line, use a project file: `plainfeat init` drafts one.",
    r"[Dd]eclare (the column|its|it )": "On the command line, use --column NAME.FACT=VALUE or a project file.",
    "is not a kind of address": "The address of a database goes in --database, with a table's name as DATA.",
    r"with_coverage\(": "On the command line, use --coverage NAME=complete.",
    r"can't be read: invalid decimal": """Quote lengths and names, and in a shell the whole: 'next("1mo").count()'.""",
    r'^No table ".*" was given': "On the command line, use --table NAME=FILE.",
}


def say(text: str = "") -> None:
    print("\n".join(map(printable, text.split("\n"))))


def say_wrapped(text: str, prefix: str = "") -> None:
    """Print a paragraph that begins with `prefix`, wrapped to the terminal with a hanging indent."""
    width = min(shutil.get_terminal_size().columns, 100)
    wrapper = textwrap.TextWrapper(width, prefix, " " * len(prefix), break_long_words=False, break_on_hyphens=False)
    say(wrapper.fill(printable(text)))


def say_command(*words: object) -> None:
    """Print a plainfeat command for the user to copy, quoted for the shell."""
    say(f"  plainfeat {shlex.join(map(str, words))}")


def _print_to_stderr(kind: str, message: object) -> None:
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Print each distinct warning once, on one line. Turn a `PlainfeatError` into one line and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the console can't encode, such as "²", is escaped and does not stop the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    shown: set[str] = set()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, PlainfeatWarning):
            show_other(message, category, *place, **more)
        elif str(message) not in shown:
            shown.add(str(message))
            _print_to_stderr("Warning", message)

    with warnings.catch_warnings(action="always", category=PlainfeatWarning):
        warnings.showwarning = show
        try:
            yield
        except PlainfeatError as error:
            advice = [words for pattern, words in _ADVICE.items() if re.search(pattern, str(error))]
            _print_to_stderr("Error", " ".join([str(error), *advice[:1]]))
            sys.exit(BAD_INPUT)


def say_frame(frame: Any) -> None:
    def words(cell: object) -> str:
        if isinstance(cell, float):
            return number_words(cell)
        return f"{cell:,}" if type(cell) is int else "" if cell is None else printable(str(cell))

    lines = [list(map(words, line)) for line in (frame.columns, *frame.rows())]
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    for line in lines:
        say("".join(map(str.rjust, line, widths)))
