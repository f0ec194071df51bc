"""Maps the JSON objects in a saved file to Python classes, so that renaming a class does not change the format.

Each entry of `RECORDS` gives the name of one kind of JSON object (a record), followed by its keys. A key is normally
read into the attribute with the same name. To use another attribute, write "key:attribute". For example, after renaming
the attribute `fresh` to `holdout`, write "fresh:holdout".
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, NamedTuple, NotRequired, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from plainfeat.checks.distributions import LevelDistribution, LogMagnitude, NumberDistribution, UsualShare
from plainfeat.checks.inputs.activity import UsualActivity
from plainfeat.checks.inputs.columns import ColumnSummary, LabelSummary, Occurrence
from plainfeat.checks.inputs.coverage import UsualTiming
from plainfeat.checks.inputs.keys import LogMatch, LookupMatch
from plainfeat.checks.inputs.units import Magnitude
from plainfeat.checks.statistics import FeatureStatistics, FitStatistics, SourceSummary
from plainfeat.definitions.builders.sources import Declaration
from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.definitions.reader import read_declaration, read_feature
from plainfeat.inference.findings import ColumnFinding, DataFinding, JoinFinding
from plainfeat.models.additive import AdditiveModel, Periods, Term
from plainfeat.models.banding import Banding
from plainfeat.models.banding import FeatureBands as ScoreBands
from plainfeat.models.bases import Curves, Knots, Levels
from plainfeat.models.cycles import OffCycle
from plainfeat.models.histogram import Histogram
from plainfeat.models.intervals import Intervals
from plainfeat.models.maps import EffectMap
from plainfeat.models.matrices import Encoding, Imputation
from plainfeat.models.metrics import Evaluation, GainLine, Score
from plainfeat.models.outcomes import Task
from plainfeat.models.question import EmbeddingOptions, Population, Question, SearchOptions
from plainfeat.models.sources import InputValues
from plainfeat.search.results.findings import (
    Breakdown,
    CalibrationPoint,
    Descriptives,
    Extent,
    FeatureFinding,
    FeatureGroups,
    Findings,
    Group,
    HoldoutResult,
    HoldoutReview,
    LeftOut,
    Member,
    Period,
    Provenance,
    Proxy,
    Reference,
    Representative,
    SearchRecord,
    Segment,
    StructureFindings,
    TreeColumn,
    TreeFindings,
    Unused,
)
from plainfeat.tables.readings import Reading

RECORDS: dict[type, str] = {
    Question: "Question: target horizon label_delay entity weight population split unnamed exposure family "
    "tables columns search closed",
    Population: "Population: table every where members",
    SearchOptions: "SearchOptions: max_features candidates exclude turned_down monotone test refit check seed "
    "meaning holidays",
    EmbeddingOptions: "Meaning: phrases model",
    Column: "Column: kind unit label known scheduled codes levels zone format",
    Reading: "Reading: type format zone decimal unit tidy na_is_value padded_to has_words levels labels exceptions",
    AdditiveModel: "AdditiveModel: task scale baseline terms bounds periods",
    Term: "Term: feature fingerprint basis effects errors shares histogram multipliers",
    Task: "Task: name classes positive",
    Knots: "Knots: knots extends type",
    Levels: "Levels: levels type",
    Curves: "Curves: groups curve type",
    Histogram: "Histogram: start width shares",
    Periods: "Periods: column ends shifts",
    Encoding: "Encoding: feature form levels filling centre spread",
    Imputation: "Filling: number shares is_marked",
    Findings: "Findings: metric rows tried folds folding refitted fresh path features grouping columns "
    "left_out assumed_known tables notes norms:fit_statistics checks descriptives learned joins for_trees record "
    "off_cycle protected proxies review provenance",
    Proxy: "Proxy: column feature strength",
    HoldoutReview: "HoldoutReview: periods protected biased examined",
    Breakdown: "Breakdown: column segments",
    Segment: "Segment: label predicted actual gap evaluation",
    Provenance: "Provenance: made_on version tables split own_features",
    Extent: "Extent: name rows first last outcome",
    OffCycle: "OffCycle: cycle fitted failing usual worst",
    HoldoutResult: "FreshResult: label evaluation references calibration gains intervals",
    Intervals: "Intervals: power floor edges coverages lows highs bounds",
    Reference: "Reference: role label evaluation",
    CalibrationPoint: "CalibrationPoint: predicted actual rows",
    FeatureFinding: "FeatureFinding: name adds present chosen_in periods",
    Period: "Period: label present strength",
    FeatureGroups: "Grouping: groups names correlations merges",
    Group: "Group: name members",
    Member: "Member: name sentence kept overlap would_add",
    LeftOut: "LeftOut: name reason",
    TreeFindings: "TreeFindings: columns label with_features on_raw_columns",
    TreeColumn: "TreeColumn: name share is_raw levels",
    SearchRecord: "SearchRecord: looks unused unobserved_seconds",
    Unused: "Unused: table column sentence alone beside closest overlap",
    Evaluation: "Evaluation: rows scores",
    Score: "Score: value low high",
    GainLine: "GainLine: share_of_rows rows threshold rate lift share_of_total",
    ColumnFinding: "ColumnFinding: table name kind declared left_out",
    DataFinding: "DataFinding: kind words table column left_out",
    JoinFinding: "JoinFinding: source table role columns matched",
    Descriptives: "Descriptives: sources whole counts maps positive_share banding",
    InputValues: "Source: kind stops levels",
    EffectMap: "EffectMap: east north origin step squares",
    Banding: "Banding: bands exact_auc banded_auc usual_gap worst_gap",
    ScoreBands: "ScoreBands: edges effects shares rates",
    FitStatistics: "FitStatistics: rows features of_rows logs",
    FeatureStatistics: "FeatureStatistics: missing unseen bands mix grows",
    UsualShare: "UsualShare: share wobble:period_variation",
    NumberDistribution: "Bands: edges shares step is_whole wobble:period_variation size",
    LogMagnitude: "Size: log_mean log_spread share wobble:period_variation",
    LevelDistribution: "Mix: shares wobble:period_variation",
    SourceSummary: "SourceSummary: crowd columns lookups match rhythm activity blank has_copies",
    ColumnSummary: "ColumnSummary: present magnitude labels empty_in unlike_in",
    LabelSummary: "Labels: known unknown followed",
    Occurrence: "Occurrence: share longest_pause is_segment",
    Magnitude: "Magnitude: log_mean log_spread sizes periods segments growth mean spread values is_whole",
    LookupMatch: "LookupMatch: share segments",
    LogMatch: "LogMatch: ever lately segments",
    UsualTiming: "Rhythm: begun_by history_days silence pauses age",
    UsualActivity: "UsualActivity: period_seconds records_each wobble:period_variation",
    StructureFindings: "StructureFindings: rows tried kept grouping columns left_out tables notes",
    Representative: "Representative: name reasons histogram",
}


class ParsingContext(NamedTuple):
    """What is needed to parse a saved file's formulas. `time_unit`, such as "cycle", is set if times are numbers."""

    tables: list[Declaration]
    time_unit: str | None


def _text(read: Callable[[str, ParsingContext], object]) -> Any:
    return Annotated[str, AfterValidator(lambda text, info: read(text, info.context))]


_AS_TEXT = {
    **dict.fromkeys(get_args(Node), _text(lambda text, names: read_feature(text, names.tables).node)),
    TableSpec: _text(lambda text, names: read_declaration(text, names.tables).spec),
    Duration: _text(lambda text, names: Duration.parse(text, time_unit=names.time_unit)),
}


def _layout(kind: type) -> tuple[str, dict[str, str]]:
    """Return the class's name in saved files, and a dict from each of its JSON keys to an attribute name."""
    name, *own = RECORDS.get(kind, "").split() or (kind.__name__, *(field.name for field in fields(kind)))
    return name.strip("_:"), {key.partition(":")[0]: key.rpartition(":")[2] for key in own}


def saved_type(hint: Any) -> Any:
    """Return a pydantic type that validates parsed JSON and converts it to the type `hint`."""
    if isinstance(hint, type) and is_dataclass(hint):
        return _AS_TEXT.get(hint) or _record(hint)
    origin, parts = get_origin(hint), tuple(map(saved_type, get_args(hint)))
    if origin in (Union, UnionType):
        return reduce(or_, parts)
    return hint if parts == get_args(hint) else origin[parts]


@cache
def _record(kind: Any) -> Any:
    (name, attributes), hints, types = _layout(kind), get_type_hints(kind), {}
    for key, attribute in attributes.items():
        own, saved = kind.__dataclass_fields__[attribute], saved_type(hints[attribute])
        if own.default is not MISSING:
            types[key] = NotRequired[Annotated[saved, Field(default=own.default)]]
        else:
            types[key] = saved if own.default_factory is MISSING else NotRequired[saved]
    record = with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(TypedDict(name, types))  # type: ignore[operator]
    return Annotated[record, AfterValidator(lambda read: kind(**{attributes[key]: read[key] for key in read}))]


def as_content(value: Any, printer: Printer) -> Any:
    """Return the value as plain dictionaries, lists and scalars, ready to be written as JSON."""
    if isinstance(value, Node):
        return printer.node(value)
    if isinstance(value, TableSpec):
        return printer.table(value)
    if isinstance(value, Duration):
        return str(value)
    if is_dataclass(value):
        value = {key: getattr(value, attribute) for key, attribute in _layout(type(value))[1].items()}
    if isinstance(value, Mapping):
        return {key: as_content(part, printer) for key, part in value.items()}
    if isinstance(value, frozenset):
        return sorted(value)
    return [as_content(part, printer) for part in value] if isinstance(value, tuple | list) else value
