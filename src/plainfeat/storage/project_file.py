"""The project file, `plainfeat.toml`: files, declarations, features and options. Reading it runs no code.

Pydantic models list the keys that it may hold, and give the error messages for mistakes in them.
"""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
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

from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Declaration, Events, Lookup, Versions
from plainfeat.definitions.columns import Column
from plainfeat.definitions.reader import read_feature
from plainfeat.errors import PlainfeatError, check_choice, did_you_mean
from plainfeat.models.question import SplitName
from plainfeat.storage.file_text import read_bytes, shortened
from plainfeat.storage.options import OPTION_SYNTAX, ValueType
from plainfeat.tables.connections.addresses import is_address
from plainfeat.tables.formats.cloud import address_of
from plainfeat.tables.formats.databases import may_be_a_file

Role = Literal["events", "versions", "lookup"]
_MISPLACED = "belongs at the top of the file. Move it above the first [section]."
LARGEST_FILE_BYTES = 10_000_000
_TABLE_CLASSES = {"events": Events, "versions": Versions, "lookup": Lookup}


def _expecting(words: str) -> WrapValidator:
    """Return a validator that gives one error, "expected `words`; got ...", instead of one per type in a union."""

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
        """Return the values that the file gives for these keys.

        Keys that the file does not give are left out, so that they get plainfeat's usual default values.
        """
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
    """A foreign key to the lookup table `to`. If the key has several columns, `by` lists them."""

    to: Text
    by: Names | None = None


class FeatureSection(_Section):
    """One feature in the project file. A single string is accepted as shorthand for its `definition`."""

    definition: Text
    sentence: Text | None = None
    unit: Text | None = None


def _short_for(key: str) -> BeforeValidator:
    """Return a validator that accepts a single value as shorthand for the section `{key: value}`."""
    return BeforeValidator(lambda given: given if isinstance(given, dict) else {key: given})


_TIMING_KEYS = (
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
    """One table in the project file.

    If only `file` is given, the other settings are inferred. Without `file`, the table is read from the database.
    """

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
        """The type of the table, or None if the type must be inferred from the data."""
        if self.model_fields_set <= {"file"}:
            return None
        return self.type or ("lookup" if self.time is None and self.parent is None else "events")

    @model_validator(mode="after")
    def _suits_its_role(self) -> Self:
        if self.role is not None and self.key is None:
            raise PlainfeatError(
                '"key" is missing. Name the column that says whose record it is, or [] for one series.'
            )
        timing = self.stated("parent", *_TIMING_KEYS)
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
    """An error whose message starts with the project file's key that caused it."""

    def __init__(self, keys: Sequence[str], problem: str) -> None:
        # In TOML, a key that is added at the end of the file belongs to the last section, which is often [features]. So
        # an option can be mistaken for a feature.
        is_stray = len(keys) > 1 and keys[0] == "features" and keys[1] in ProjectOptions.model_fields
        hint = f' As an option, "{keys[1]}" {_MISPLACED}' if is_stray else ""
        super().__init__(f"{dotted_key(*keys)}: {problem}{hint}" if keys else problem)


@contextmanager
def _at_key(*keys: str) -> Iterator[None]:
    """Add the TOML key `keys` to the message of any `PlainfeatError` raised in the block.

    A message that already names a key is left unchanged.
    """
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


@dataclass(frozen=True)
class ProjectContents:
    """The parsed contents of a project file.

    - `rows`: where the main table comes from. It is a file, a table of the `database`, or an event log from which the
      main table is generated.
    - `tables`: the file of each other table.
    - `columns`: the declarations of the main table's columns.
    """

    rows: Path | History
    tables: Mapping[str, Path] = field(default_factory=dict)
    schema: tuple[Declaration, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    features: Mapping[str, Feature] = field(default_factory=dict)
    options: ProjectOptions = field(default_factory=ProjectOptions)
    # Not in the repr, because a database's address may hold a password.
    database: str | None = field(default=None, repr=False)


def read_project(path: str | os.PathLike[str]) -> ProjectContents:
    """Read a project file without opening any data. Paths in the file are relative to the file's folder."""
    file = Path(os.path.expanduser(checked_path(path)))  # noqa: PTH111 (Path's raises for an unknown user)
    content = _parsed(file)
    try:
        return _contents(validated(ProjectFile, content), file.parent)
    except PlainfeatError as error:
        raise PlainfeatError(f"{file.name}: {error}") from None


def _parsed(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(file, "project file", LARGEST_FILE_BYTES).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise PlainfeatError(f"{file.name} is not UTF-8 text, as TOML must be. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise PlainfeatError(
            f"{file.name} is not valid TOML: {error}. Each key comes once, and text goes in straight quotes: "
            "single ones around a formula or a Windows path."
        ) from None
    except RecursionError:
        raise PlainfeatError(f"{file.name} is nested too deeply to be a project file.") from None


def _contents(layout: ProjectFile, folder: Path) -> ProjectContents:
    def located(given: str) -> Path:
        return Path(given) if address_of(given) else folder / os.path.expanduser(given)  # noqa: PTH111

    declared = _declarations(layout)
    features = {}
    for name, feature in layout.features.items():
        with _at_key("features", name):
            read = read_feature(feature.definition, declared.values())
            features[name] = read.described(feature.sentence, unit=feature.unit)
    if layout.where is not None:
        with _at_key("where"):
            read_feature(layout.where, declared.values())
    with _at_key("log"):
        rows = located(str(layout.rows)) if layout.log is None else _table_with_time(layout.log, declared, layout)
    if layout.database and layout.rows and not may_be_a_file(layout.rows, folder):
        rows = Path(layout.rows)
    options = layout.stated(*ProjectOptions.model_fields)
    if layout.text_model and located(layout.text_model).is_dir():
        options["text_model"] = str(located(layout.text_model))
    database = layout.database
    if database and not is_address(database):
        database = str(located(database))
    return ProjectContents(
        rows,
        {name: located(table.file) for name, table in layout.tables.items() if table.file},
        tuple(declared.values()),
        _columns(layout.columns),
        features,
        ProjectOptions(**options),
        database,
    )


def _declarations(layout: ProjectFile) -> dict[str, Declaration]:
    """Return the declared tables in the file's order, followed by the rollups (tables made by aggregating a log)."""
    built: dict[str, Declaration] = {}
    for name in _in_dependency_order(layout.tables):
        with _at_key("tables", name):
            built[name] = _declaration(name, layout.tables[name], built)
    declared = {name: built[name] for name in layout.tables if name in built}
    for name, rollup in layout.rollups.items():
        with _at_key("rollups", name):
            if name in layout.tables:
                raise PlainfeatError("a table has this name already. Give the rollup another.")
            declared[name] = _rollup(name, rollup, _table_with_time(rollup.of, declared, layout), _lookups(declared))
    return declared


def _in_dependency_order(tables: Mapping[str, TableSection]) -> list[str]:
    """Return the table names in dependency order: a table comes after its parent and its lookup tables."""
    lookups = [name for name, table in tables.items() if table.role == "lookup"]
    logs = [name for name, table in tables.items() if table.role == "events"]
    for name, table in tables.items():
        for column, link in table.links.items():
            if link.to not in lookups:
                advice = 'Give it a "key" and no "time".' if link.to in tables else did_you_mean(link.to, lookups)
                raise ProjectMistakeError(["tables", name, "links", column], f'"{link.to}" is not a lookup. {advice}')
        if (parent := table.parent) is not None and parent not in logs:
            advice = 'Give it a "key" and a "time".' if parent in tables else did_you_mean(parent, logs)
            raise ProjectMistakeError(["tables", name, "parent"], f'"{parent}" is not a table of events. {advice}')
    needs = {
        name: [*(link.to for link in table.links.values()), *filter(None, [table.parent])]
        for name, table in tables.items()
        if table.role
    }
    try:
        ordered = list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        name = cycle.args[1][0]
        key, what = ("parent", "parents") if tables[name].parent else ("links", "links")
        raise ProjectMistakeError(["tables", name, key], f"these {what} lead back here. Remove one of them.") from None
    return sorted(ordered, key=lambda name: name not in lookups)


def _declaration(name: str, table: TableSection, earlier: Mapping[str, Declaration]) -> Declaration:
    stated = table.stated(*_TIMING_KEYS, "since", "until", "on", "zone", "label")
    if table.time is False:
        stated["time"] = None
    if table.parent is not None:
        stated["parent"] = earlier[table.parent]
    declared: Declaration = _TABLE_CLASSES[str(table.role)](
        name,
        key=table.key or None,
        **stated,
        columns=_columns(table.columns, "tables", name),
        derived=_formulas(table.derived, _lookups(earlier), "tables", name, "derived"),
        links={tuple(link.by or [column]): earlier[link.to] for column, link in table.links.items()},
    )
    return declared


def _rollup(name: str, rollup: RollupSection, source: History, lookups: list[Declaration]) -> History:
    columns = _formulas(rollup.columns, [source, *lookups], "rollups", name, "columns")
    if rollup.where is not None:
        with _at_key("rollups", name, "where"):
            source = source.where(read_feature(rollup.where, lookups))
    return source.rollup(name, rollup.by, columns)


def _table_with_time(name: str, declared: Mapping[str, Declaration], layout: ProjectFile) -> History:
    timed = {each: table for each, table in declared.items() if isinstance(table, History)}
    if name in timed:
        return timed[name]
    if name in layout.tables:
        raise PlainfeatError(f'the table "{name}" needs a "key" and a "time" for this.')
    raise PlainfeatError(f'there is no table "{name}" under [tables]. {did_you_mean(name, layout.tables)}')


def _lookups(declared: Mapping[str, Declaration]) -> list[Declaration]:
    return [table for table in declared.values() if isinstance(table, Lookup)]


def _columns(sections: Mapping[str, ColumnSection], *keys: str) -> dict[str, Column]:
    columns = {}
    for name, section in sections.items():
        with _at_key(*keys, "columns", name):
            columns[name] = Column(**section.stated(*ColumnSection.model_fields))
    return columns


def _formulas(texts: Mapping[str, str], tables: list[Declaration], *keys: str) -> dict[str, Feature]:
    formulas = {}
    for name, text in texts.items():
        with _at_key(*keys, name):
            formulas[name] = read_feature(text, tables)
    return formulas
