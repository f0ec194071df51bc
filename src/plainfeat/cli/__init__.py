"""The `plainfeat` command. Each subcommand imports what is heavy only when it runs, so that help is quick."""

from collections.abc import Sequence
from typing import Annotated

import typer

from plainfeat.cli.compute import compute
from plainfeat.cli.demo import demo
from plainfeat.cli.discover import DISCOVER_HELP, FEATURES_HELP, search
from plainfeat.cli.drift import drift
from plainfeat.cli.init import init
from plainfeat.cli.scoring import explain, forecast, gains, predict
from plainfeat.cli.sql import sql
from plainfeat.cli.steering import revise, why_not
from plainfeat.cli.terminal import UNTIL_EXIT, plain_messages, say
from plainfeat.cli.validation import evaluate, validate

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Help and usage errors quote formulas and the user's own words, whose brackets aren't markup.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo)
app.command("discover", help=DISCOVER_HELP)(search)
app.command("features", help=FEATURES_HELP)(search)
for command in (predict, forecast, explain, evaluate, gains, validate, revise, why_not, compute, drift, sql, init):
    app.command()(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        say(f"plainfeat {version('plainfeat')}")
        raise typer.Exit


@app.callback()
def _plainfeat(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find about ten features that each read as one sentence and use only what was known at prediction time."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    with plain_messages(), UNTIL_EXIT:
        app(arguments, prog_name="plainfeat")
