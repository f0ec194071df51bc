"""The keys that a project file may hold, as pydantic models, and the error messages for mistakes in them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

import tomlkit
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    WrapValidator,
    create_model,
    model_validator,
)

from plainfeat.errors import PlainfeatError, check_choice, did_you_mean
from plainfeat.models.question import SplitName
from plainfeat.storage.file_text import shortened
from plainfeat.storage.options import OPTION_SYNTAX, ValueType

Role = Literal["events", "versions", "lookup"]
_MISPLACED = "belongs at the top of the file. Move it above the first [section]."


def _expecting(words: str) -> WrapValidator:
    """Return a validator that gives one plain error for a wrong value, where pydantic gives one for each type."""

    def check(value: object, validate: Callable[[object], object]) -> object:
        try:
            return validate(value)
        except ValidationError:
            raise PlainfeatError(f"expected {words}; got {_shown(value)}.") from None

    return WrapValidator(check)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _role(value: object) -> object:
    check_choice("a type of table", value, get_args(Role))
    return value


Text = Annotated[str, _expecting("text in quotes")]
Length = Annotated[str | int, _expecting('a length of time such as "30d", or a whole number of time units')]
Moment = Annotated[str | datetime | date | int, _expecting("a column of the rows, or a date")]
Flag = Annotated[bool, _expecting("true or false, without quotes")]
Names = Annotated[list[str], BeforeValidator(_listed), _expecting("a name in quotes, or a list of them")]
_OPTION_TYPES: dict[ValueType, Any] = {
    "text": Text,
    "names": Names,
    "length": Length,
    "integer": Annotated[int, _expecting("a whole number, without quotes")],
    "boolean": Flag,
    "class": Annotated[bool | int | float | str, _expecting("one of the target's two values")],
    "holdout": Annotated[float | str | datetime | date, _expecting("a share such as 0.2, a date or a column")],
    "split": Annotated[SplitName, _expecting('"time" or "random"')],
    "signs": dict[str, Annotated[Literal[1, -1, 0, "increasing", "decreasing"], _expecting("1 (rises) or -1 (falls)")]],
    "phrases": Annotated[bool | str | list[str], _expecting("true, or a list of phrases")],
}


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                if key in ProjectFile.model_fields and not issubclass(cls, ProjectOptions):
                    raise PlainfeatError(f'"{key}" {_MISPLACED}')
                raise PlainfeatError(f'there is no key "{key}". {did_you_mean(key, cls.model_fields)}')
        return given

    def stated(self, *keys: str) -> dict[str, Any]:
        """Return the values that the file gives for these keys, so that Python's defaults apply to the others."""
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


Section = TypeVar("Section", bound=_Section)


class ColumnSection(_Section):
    kind: Text | None = None
    unit: Text | None = None
    label: Text | None = None
    known: Text | None = None
    scheduled: Flag | None = None
    codes: Annotated[list[int | float | str], _expecting("a list such as [-1, 999]")] | None = None
    levels: Annotated[list[int | float | str], _expecting('a list such as ["small", "large"]')] | None = None
    zone: Text | None = None
    format: Text | None = None


class LinkSection(_Section):
    """A link to a lookup. The lookup's name alone is enough, unless its key has several columns (`by`)."""

    to: Text
    by: Names | None = None


class FeatureSection(_Section):
    """A feature. Its definition alone is enough, unless the user gives a sentence or a unit."""

    definition: Text
    sentence: Text | None = None
    unit: Text | None = None


def _short_for(key: str) -> BeforeValidator:
    """Return a validator that reads a bare value as a section with only this key."""
    return BeforeValidator(lambda given: given if isinstance(given, dict) else {key: given})


TIMING_KEYS = (
    "time",
    "time_via",
    "period",
    "known",
    "scheduled",
    "order",
    "observed_from",
    "observed_until",
    "time_unit",
)


class TableSection(_Section):
    """A table. With only a `file`, its declaration is inferred. With no `file`, it is a table of the database."""

    file: Text | None = None
    type: Annotated[Role, BeforeValidator(_role)] | None = None
    key: Names | None = None
    time: Annotated[str | Literal[False], _expecting("a column in quotes, or false for no time")] | None = None
    parent: Text | None = None
    on: Names | None = None
    time_via: Names | None = None
    period: Length | None = None
    known: Text | None = None
    scheduled: Flag | None = None
    since: Text | None = None
    until: Text | None = None
    order: Text | None = None
    observed_from: Moment | None = None
    observed_until: Moment | None = None
    time_unit: Text | None = None
    zone: Text | None = None
    label: Text | None = None
    columns: dict[str, ColumnSection] = {}
    derived: dict[str, Text] = {}
    links: dict[str, Annotated[LinkSection, _short_for("to")]] = {}

    @property
    def role(self) -> Role | None:
        """The type of the table, or None if its declaration is to be inferred."""
        if self.model_fields_set <= {"file"}:
            return None
        return self.type or ("lookup" if self.time is None and self.parent is None else "events")

    @model_validator(mode="after")
    def _suits_its_role(self) -> Self:
        if self.role is not None and self.key is None:
            raise PlainfeatError(
                '"key" is missing. Name the column that says whose record it is, or [] for one series.'
            )
        timing = self.stated("parent", *TIMING_KEYS)
        if self.type == "lookup" and timing:
            raise PlainfeatError(f'a lookup takes no "{next(iter(timing))}". If it changes, use type = "versions".')
        if self.since is not None and self.role != "lookup":
            raise PlainfeatError('"since" is for a lookup. Any other table begins each record at its "time".')
        if self.time is None and self.parent is None and (timing or self.role in ("events", "versions")):
            raise PlainfeatError('"time" is missing. Name the column that says when each record happened.')
        return self


class RollupSection(_Section):
    of: Text
    by: Names
    where: Text | None = None
    columns: dict[str, Text] = {}


_option_fields: dict[str, Any] = {
    name: (_OPTION_TYPES[syntax.value_type] | None, None) for name, syntax in OPTION_SYNTAX.items()
}


class ProjectOptions(create_model("Options", __base__=_Section, **_option_fields)):  # type: ignore[misc]
    """The target, and a key for each option of `discover`. None means that the file does not give the key."""

    target: Text | None = None


class ProjectFile(ProjectOptions, _Section):
    """A whole project file."""

    rows: Text | None = None
    log: Text | None = None
    database: Text | None = None
    columns: dict[str, ColumnSection] = {}
    tables: dict[str, Annotated[TableSection, _short_for("file")]] = {}
    rollups: dict[str, RollupSection] = {}
    features: dict[str, Annotated[FeatureSection, _short_for("definition")]] = {}

    @model_validator(mode="after")
    def _has_one_source_of_rows(self) -> Self:
        if (self.rows is None) == (self.log is None):
            raise PlainfeatError(
                'the top of the file needs either rows = "FILE", or log = "TABLE" to make the rows from that table.'
            )
        for name in (name for name, table in self.tables.items() if table.file is None and self.database is None):
            raise PlainfeatError(f'{dotted_key("tables", name)}: "file" is missing.')
        if self.log is None and (for_logs := self.stated("every", "where", "population")):
            raise PlainfeatError(f'"{next(iter(for_logs))}" makes rows from a log, so it has no use beside "rows".')
        if self.log is not None and self.time is not None:
            raise PlainfeatError(f'"time" is for rows. A log\'s goes under [{dotted_key("tables", self.log)}].')
        return self


def validated(section: type[Section], content: Mapping[str, object]) -> Section:
    try:
        return section.model_validate(content)
    except ValidationError as errors:
        error = errors.errors()[0]
    keys = [str(key) for key in error["loc"]]
    if error["type"] == "missing":
        problem = f'"{keys.pop()}" is missing.'
    elif error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = f"expected a [section], or {{ key = value }}; got {_shown(error['input'])}."
    raise ProjectMistakeError(keys, problem)


class ProjectMistakeError(PlainfeatError):
    """An error whose message starts with the key that caused it."""

    def __init__(self, keys: Sequence[str], problem: str) -> None:
        # A key added at the end of a file lands in its last section, which is often the features.
        is_stray = len(keys) > 1 and keys[0] == "features" and keys[1] in ProjectOptions.model_fields
        hint = f' As an option, "{keys[1]}" {_MISPLACED}' if is_stray else ""
        super().__init__(f"{dotted_key(*keys)}: {problem}{hint}" if keys else problem)


@contextmanager
def at_key(*keys: str) -> Iterator[None]:
    """Put this key before the message of any error in the block, unless the error already names its key."""
    try:
        yield
    except ProjectMistakeError:
        raise
    except PlainfeatError as error:
        raise ProjectMistakeError(keys, str(error)) from None


def dotted_key(*keys: str) -> str:
    """Return the path to a nested key as TOML spells it, such as `tables."my orders".time`."""
    return tomlkit.key(keys).as_string()


def _shown(value: object) -> str:
    return shortened(str(value) if isinstance(value, date) else repr(value))
