"""`plainfeat demo`."""

from pathlib import Path
from typing import Annotated

import typer

from plainfeat.api.progress import progress_bar
from plainfeat.cli.flags import FolderFlag
from plainfeat.cli.outputs import ModelFolder
from plainfeat.cli.terminal import say, say_command, say_wrapped
from plainfeat.cli.warm_up import compiling_ahead


def demo(
    output: FolderFlag = Path("demo"),
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Another seed simulates other customers.")] = 0,
) -> None:
    """Run the whole job on simulated data.

    The data and its project file are written beside the model, to rerun and alter.
    """
    from plainfeat.api.demo.project import PROJECT_NAME, write_demo
    from plainfeat.api.demo.simulation import RULE

    folder = ModelFolder.checked(output)
    project = write_demo(output, seed)
    say_wrapped("Simulated data: customers with visits, plan changes, and refunds that are recorded late.")
    say()
    with compiling_ahead(), progress_bar("Reading the files") as progress:
        model = project.discover(progress)
    folder.write(model, note="Simulated data")
    say("\nThe data and its project file are there too. Try:")
    say_command("explain", folder.model, output / PROJECT_NAME, "-o", output / "reasons.csv")
    say_command("discover", output / PROJECT_NAME, "--exclude", "plans", "-o", output / "without-plans")
    say()
    say_wrapped(f"The simulation's hidden rule, which the search was not told: {RULE}.")
