"""The `plainfeat` command. Each subcommand imports slow libraries only when it runs, so that help is quick."""

from collections.abc import Sequence
from typing import Annotated

import typer

import plainfeat as pf
from plainfeat.cli.scoring import compute, explain, forecast, predict, sql
from plainfeat.cli.searching import demo, discover, features, init, revise, why_not
from plainfeat.cli.terminal import UNTIL_EXIT, plain_messages, say
from plainfeat.cli.validation import drift, evaluate, gains, validate

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Markup is off, because help and error texts contain square brackets that would be mistaken for markup.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_MAIN_COMMANDS = (demo, discover, features, predict, forecast, explain)
for command in (*_MAIN_COMMANDS, evaluate, gains, validate, revise, why_not, compute, drift, sql, init):
    app.command()(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"plainfeat {pf.__version__}")
        raise typer.Exit


@app.callback()
def _plainfeat(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find about ten features. Each can be read as one sentence, and uses only data known at prediction time."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    with plain_messages(), UNTIL_EXIT:
        app(arguments, prog_name="plainfeat")
