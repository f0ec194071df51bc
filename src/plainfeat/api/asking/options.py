"""The options of `discover` and its kin, as one frozen value that travels from the call to where each is used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar

from plainfeat.api.asking.arguments import Features
from plainfeat.definitions.builders.arguments import as_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import Declaration, Lookup
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Length
from plainfeat.errors import PlainfeatError, check_choice, did_you_mean
from plainfeat.models.bases import Level
from plainfeat.models.outcomes import Task
from plainfeat.models.question import SPLITS, SplitName

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Options:
    """`discover` describes each of them."""

    time: str | None = None
    horizon: Length | None = None
    schema: Iterable[Declaration] | None = None
    max_features: int = 12
    include: Features | None = None
    candidates: Features | None = None
    exclude: str | Iterable[str] | None = None
    protected: str | Iterable[str] | None = None
    columns: Mapping[str, Column] | None = None
    task: Task | str | None = None
    positive: Level | None = None
    metric: str | None = None
    weight: Any = None
    exposure: str | None = None
    test: float | str | date | None = None
    split: SplitName | None = None
    entity: str | Sequence[str] | None = None
    label_delay: Length | None = None
    monotone: Mapping[str, int] | None = None
    refit: bool = True
    check: bool = True
    seed: int = 0
    every: Length | None = None
    where: Feature | str | None = None
    population: Lookup | str | None = None
    meaning: bool | str | Sequence[str] = False
    text_model: str | Path | None = None
    holidays: str | None = None
    time_unit: str | None = None

    def __post_init__(self) -> None:
        if self.split is not None:
            check_choice("a way to split", self.split, SPLITS)
        if not isinstance(self.exposure, str | None):
            raise PlainfeatError("exposure is the name of a column of the rows, since new rows need theirs too.")
        for name in ("time", "time_unit"):
            if not isinstance(getattr(self, name), str | None):
                raise PlainfeatError(f"{name} must be text; got {getattr(self, name)!r}.")
        if self.check not in (True, False):
            raise PlainfeatError(f"check is True or False; got {self.check!r}.")

    def updated(self, given: Mapping[str, Any]) -> Self:
        """With a user's keyword arguments in place of its own."""
        names = [field.name for field in fields(self)]
        for name in given:
            if name not in names:
                raise PlainfeatError(f'There is no option "{name}". {did_you_mean(name, names)}')
        columns = {name: as_name(given[name]) for name in ("time", "weight", "exposure") if name in given}
        return replace(self, **{**given, **columns})


DEFAULTS = Options()


class Keywords(TypedDict, total=False):
    """The options as keyword arguments, for type checkers."""

    time: str | None
    horizon: Length | None
    schema: Iterable[Declaration] | None
    max_features: int
    include: Features | None
    candidates: Features | None
    exclude: str | Iterable[str] | None
    protected: str | Iterable[str] | None
    columns: Mapping[str, Column] | None
    task: str | None
    positive: Level | None
    metric: str | None
    weight: Any
    exposure: str | None
    test: float | str | date | None
    split: SplitName | None
    entity: str | Sequence[str] | None
    label_delay: Length | None
    monotone: Mapping[str, int] | None
    refit: bool
    check: bool
    seed: int
    every: Length | None
    where: Feature | str | None
    population: Lookup | str | None
    meaning: bool | str | Sequence[str]
    text_model: str | Path | None
    holidays: str | None
    time_unit: str | None


def listing_options(function: Function, **defaults: object) -> Function:
    """Spell out `**options` in the function's signature, where `help` and a notebook's completion look."""
    own = signature(function)
    named = [parameter for parameter in own.parameters.values() if parameter.kind is not Parameter.VAR_KEYWORD]
    options = [
        Parameter(f.name, Parameter.KEYWORD_ONLY, default=defaults.get(f.name, f.default), annotation=f.type)
        for f in fields(Options)
    ]
    options = [option for option in options if option.name not in own.parameters]
    function.__dict__["__signature__"] = own.replace(parameters=[*named, *options])
    return function
