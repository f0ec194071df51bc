"""The flags that several commands share, and the parsing of their text."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.errors import PlainfeatError, check_choice, did_you_mean, is_misspelt
from plainfeat.storage.options import OPTION_SYNTAX

Text = str | None
Texts = list[str] | None
Command = Callable[..., Any]

# Maps the kind of value that a search option takes to the Python type of its flag. Other kinds are read as text.
_FLAG_TYPES = {"names": Texts, "signs": Texts, "integer": int | None, "boolean": bool | None, "phrases": bool | None}
_YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}


def flag(names: str, metavar: str | None, help: str, **settings: Any) -> Any:
    """Return a Typer option. `names` holds its flags, separated by spaces, such as "--output -o"."""
    return typer.Option(*names.split(), metavar=metavar, help=help, **settings)


def _flag_for_option(name: str) -> Any:
    value_type, metavar, help = OPTION_SYNTAX[name]
    # The flag `--candidate` is singular, because it is repeated once for each candidate.
    word = "candidate" if name == "candidates" else name.replace("_", "-")
    if _FLAG_TYPES.get(value_type) == Texts:
        help += " Repeatable."
    return flag(f"--{word}/--no-{word}" if value_type == "boolean" else f"--{word}", metavar, help)


ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="The saved file, such as model.json.")]
TargetFlag = Annotated[
    Text, flag("--target", "TEXT", """What to predict: a column, or a formula such as 'next("1mo").count()'.""")
]
TimeFlag = Annotated[Text, _flag_for_option("time")]
EntityFlags = Annotated[Texts, _flag_for_option("entity")]
TableFlags = Annotated[Texts, flag("--table", "NAME=FILE", "Another table. Repeat it for each.")]
DatabaseFlag = Annotated[
    Text, flag("--database", "FILE|URL", "A SQLite or DuckDB file, or a server's address. DATA may name a table in it.")
]
ColumnFlags = Annotated[
    Texts,
    flag("--column", "NAME.FACT=VALUE", "As in amount.unit=USD, zip.kind=category or day.format=%d/%m/%Y. Repeatable."),
]
AtFlag = Annotated[Text, flag("--at", "TIME", "Make the rows from the log: everyone eligible then, as in 2024-03-01.")]
CoverageFlags = Annotated[
    Texts,
    flag(
        "--coverage",
        "NAME=FIRST..LAST",
        "The days for which a log is whole, as in visits=2024-01-01..2024-06-30, or visits=complete. Repeatable.",
    ),
]
CheckFlag = Annotated[
    bool, flag("--check/--no-check", None, "Refuse rows and tables that are plainly broken, or score them anyway.")
]
ClassFlag = Annotated[Text, flag("--class", "CLASS", "The class to rank by, where there are more than two.")]
IntervalFlag = Annotated[
    float | None, flag("--interval", "SHARE", "Add low and high, which hold this share of outcomes, such as 0.8.")
]
FolderFlag = Annotated[Path, flag("--output -o", "DIR", "The folder for the results.")]
FileFlag = Annotated[Path, flag("--output -o", "FILE", "The file to write: .csv, .tsv, .parquet or .xlsx.")]


def with_flags_of(source: Command) -> Callable[[Command], Command]:
    """Return a decorator that lets commands share flags.

    The parameters of `source` replace the command's first parameter. When the command runs, `source` is called with
    their values, and its result becomes the command's first argument.
    """

    def decorate(command: Command) -> Command:
        shared = signature(source).parameters
        _, *own = signature(command).parameters.values()

        def run(**given: Any) -> Any:
            first_argument = source(**{name: given.pop(name) for name in shared})
            return command(first_argument, **given)

        run.__name__, run.__doc__ = command.__name__, command.__doc__
        return _with_parameters(run, [*own, *shared.values()])

    return decorate


def _with_parameters(function: Command, parameters: Iterable[Parameter]) -> Command:
    """Set the signature from which Typer makes a command's flags."""
    function.__annotations__ = {}
    function.__dict__["__signature__"] = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters])
    return function


def _option_parameters() -> Iterable[Parameter]:
    for name, syntax in OPTION_SYNTAX.items():
        annotation: Any = Annotated[_FLAG_TYPES.get(syntax.value_type, Text), _flag_for_option(name)]
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    phrases = Annotated[Texts, flag("--phrase", "TEXT", "As --meaning, and the closeness to this too. Repeatable.")]
    yield Parameter("phrase", Parameter.KEYWORD_ONLY, default=None, annotation=phrases)


def _parse_options(phrase: Texts, **options: Any) -> dict[str, Any]:
    """Convert the parsed flags to options for `discover`, in the same format as in a project file."""
    options["meaning"] = phrase or options["meaning"]
    if options["test"] is not None:
        options["test"] = number_or_text(options["test"])
    if options["monotone"]:
        pairs = [text.rpartition("=") for text in options["monotone"]]
        if not all(name for name, _, _ in pairs):
            raise PlainfeatError("--monotone takes a name and 1 (rises) or -1 (falls), as in --monotone age=1.")
        options["monotone"] = {name: number_or_text(sign) for name, _, sign in pairs}
    return {name: value for name, value in options.items() if value not in (None, [])}


search_options = _with_parameters(_parse_options, _option_parameters())


def is_project(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def parse_tables(flags: Texts) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for text in flags or ():
        name, _, file = text.partition("=")
        if not name or not file:
            raise PlainfeatError(f'--table takes a name and a file, as in --table visits=visits.csv; got "{text}".')
        if name in files:
            raise PlainfeatError(f'--table names "{name}" twice. Give each table its own name.')
        files[name] = Path(file)
    return files


def check_table_names(given: Iterable[str], known: Collection[str], *, may_be_new: bool) -> None:
    """Raise an error for a misspelt --table name. If it were ignored, the old table would be used silently."""
    for name in given:
        if name not in known and (not may_be_new or is_misspelt(name, known)):
            raise PlainfeatError(f'--table names "{name}", but there is no such table. {did_you_mean(name, known)}')


def parse_coverage(flags: Sequence[str]) -> dict[str, object]:
    """Return the --coverage flags in the form that `Model.with_coverage` takes.

    >>> parse_coverage(["visits=..2024-06-30", "refunds=complete"])
    {'visits': (None, '2024-06-30'), 'refunds': 'complete'}
    """
    coverage: dict[str, object] = {}
    for text in flags:
        name, _, span = text.rpartition("=")
        first, dots, last = span.partition("..")
        if not name or not (dots or span == "complete"):
            raise PlainfeatError(f'--coverage takes NAME=FIRST..LAST or NAME=complete; got "{text}".')
        coverage[name] = (first or None, last or None) if dots else span
    return coverage


def parse_columns(flags: Texts, declared: Mapping[str, Column]) -> dict[str, Column]:
    """Return the `declared` columns, updated with the setting that each --column flag gives, such as a unit.

    >>> parse_columns(["net.total.unit=USD", "age.codes=-1,999"], {"age": Column(unit="years")})
    {'age': Column(unit='years', codes=(-1, 999)), 'net.total': Column(unit='USD')}
    """
    columns = dict(declared)
    for text in flags or ():
        subject, equals, value = text.partition("=")
        name, _, fact = subject.rpartition(".")
        if not name or not equals:
            raise PlainfeatError(f'--column takes NAME.FACT=VALUE, as in --column amount.unit=USD; got "{text}".')
        check_choice("a fact about a column", fact, [each.name for each in fields(Column)])
        parsed: Any = _YES_OR_NO.get(value.lower(), value) if fact == "scheduled" else value
        if fact in ("codes", "levels"):
            parsed = [number_or_text(item) for item in value.split(",")]
        # A column's category levels must be all numbers or all text. So if any level is text, all are kept as text.
        if fact == "levels" and any(isinstance(level, str) for level in parsed):
            parsed = value.split(",")
        columns[name] = replace(columns.get(name, UNDECLARED), **{fact: parsed})
    return columns


def number_or_text(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text
