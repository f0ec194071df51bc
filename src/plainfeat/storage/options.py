"""The options of `discover`, declared once. The project file's keys and the command line's flags are made from them.

To add an option, add a field to `Options`. A test then names each signature and docstring that lacks it.
"""

# ruff: noqa: RUF009 (`_option` returns a dataclass field)
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import Declaration, Lookup
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Length
from plainfeat.errors import PlainfeatError, check_choice, did_you_mean
from plainfeat.models.bases import Level
from plainfeat.models.outcomes import Task
from plainfeat.models.question import SPLITS, SplitName

# A mapping from names to features, or a list of features. A column's name may stand for a feature.
Features = Mapping[str, Feature | str] | Sequence[Feature | str]
ValueType = Literal["text", "names", "length", "integer", "boolean", "class", "holdout", "split", "signs", "phrases"]


class OptionSyntax(NamedTuple):
    """How an option is written on the command line or in a project file: its type, placeholder and help text."""

    value_type: ValueType
    metavar: str | None
    help: str


def _option(value_type: ValueType, metavar: str | None, help: str, default: object = None) -> Any:
    return field(default=default, metadata={"syntax": OptionSyntax(value_type, metavar, help)})


@dataclass(frozen=True)
class Options:
    """The options of one call of `discover`, whose docstring describes each of them."""

    time: str | None = _option("text", "COL", "The rows' prediction time, or when a log's records happened.")
    horizon: Length | None = _option("length", "LENGTH", "How far past the prediction time a target column looks.")
    label_delay: Length | None = _option("length", "LENGTH", "How long after its horizon a label is settled.")
    time_unit: str | None = _option("text", "NOUN", "What --time counts, such as cycle, where it is a number.")
    entity: str | Sequence[str] | None = _option("names", "COL", "A key column, which says whose record it is.")
    # `schema` and `columns` have no command-line flag or project-file key of their own. The command line and the
    # project file declare each table and each column separately.
    schema: Iterable[Declaration] | None = None
    columns: Mapping[str, Column] | None = None
    every: Length | None = _option("length", "PERIOD", "For a log: how often to predict, such as month, week or 14d.")
    where: Feature | str | None = _option(
        "text", "TEXT", """For a log: who is eligible, as in 'last("90d").count() > 0'."""
    )
    population: Lookup | str | None = _option("text", "NAME", "For a log: the table of everyone to predict for.")
    task: Task | str | None = _option("text", "NAME", "regression, binary or multiclass. By default it is inferred.")
    positive: Level | None = _option("class", "CLASS", "The positive class. By default True, 1 or the rarer one.")
    metric: str | None = _option("text", "NAME", "The metric that is reported first, such as mae or auc.")
    weight: Any = _option("text", "COL", "How much each row counts.")
    exposure: str | None = _option("text", "COL", "What the target is in proportion to, such as years insured.")
    max_features: int = _option("integer", "N", "The most features to keep.  [default: 12, or 50 for trees]", 12)
    include: Features | None = _option("names", "FEATURE", "A column or formula that goes in first.")
    candidates: Features | None = _option("names", "FEATURE", "Choose only among these columns or formulas.")
    exclude: str | Iterable[str] | None = _option(
        "names", "NAME", "A column, table.column or table that no feature reads."
    )
    protected: str | Iterable[str] | None = _option(
        "names", "COL", "A column that no feature reads, and whose groups are compared."
    )
    monotone: Mapping[str, int] | None = _option("signs", "NAME=WAY", "An effect may only rise (1) or only fall (-1).")
    holidays: str | None = _option("text", "PLACE", "Also try the public holidays of a country, such as US or GB-SCT.")
    meaning: bool | str | Sequence[str] = _option(
        "phrases", None, "Also try how close in meaning text columns are. Downloads a model.", False
    )
    text_model: str | Path | None = _option("text", "NAME", "What --meaning uses: a model on the hub, or a folder.")
    test: float | str | date | None = _option(
        "holdout", "PART", "The held-out rows: a share, the time they begin, or a yes/no column.  [default: 0.2]"
    )
    split: SplitName | None = _option("split", "WAY", "time or random. By default it is inferred.")
    refit: bool = _option("boolean", None, "Fit the effects again on all rows at the end.  [default: refit]", True)
    check: bool = _option("boolean", None, "Look for stray dates, outages and doubled loads.  [default: check]", True)
    seed: int = _option("integer", "N", "Fixes the random choices.  [default: 0]", 0)

    def __post_init__(self) -> None:
        if self.split is not None:
            check_choice("a way to split", self.split, SPLITS)
        if not isinstance(self.exposure, str | None):
            raise PlainfeatError("exposure is the name of a column of the rows, since new rows need theirs too.")
        for name in ("time", "time_unit"):
            if not isinstance(getattr(self, name), str | None):
                raise PlainfeatError(f"{name} must be text; got {getattr(self, name)!r}.")
        for name in ("refit", "check"):
            if getattr(self, name) not in (True, False):
                raise PlainfeatError(f"{name} is True or False; got {getattr(self, name)!r}.")

    def updated(self, given: Mapping[str, Any]) -> Self:
        """Return these options with the user's keyword arguments applied."""
        check_option_names(given)
        columns = {name: as_name(given[name]) for name in ("time", "weight", "exposure") if name in given}
        return replace(self, **{**given, **columns})


DEFAULTS = Options()
OPTION_NAMES = [option.name for option in fields(Options)]
# The options that say which features to try and keep. They have no effect when the user gives all the features.
SELECTION_OPTIONS = frozenset({"include", "candidates", "max_features", "exclude", "meaning", "text_model", "holidays"})
OPTION_SYNTAX: dict[str, OptionSyntax] = {
    each.name: each.metadata["syntax"] for each in fields(Options) if each.metadata
}


def check_option_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in OPTION_NAMES:
            raise PlainfeatError(f'There is no option "{name}". {did_you_mean(name, OPTION_NAMES)}')
