"""`discover`, `fit` and `find_features`: from rows, tables and a target to features and a model.

Each signature repeats the fields of `Options`, because code editors autocomplete only explicit keyword arguments.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.searching import searched
from plainfeat.api.found_features import FoundFeatures
from plainfeat.api.model import Model, Tables
from plainfeat.api.requests.arguments import named_nodes, progress_of
from plainfeat.api.requests.request import SearchRequest, make_request
from plainfeat.api.structure import Structure
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import Declaration, Lookup
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Length
from plainfeat.errors import PlainfeatError
from plainfeat.inference.schema.words import schema_words
from plainfeat.models.bases import Level
from plainfeat.models.matrices import Encoding, learn_encoding
from plainfeat.models.question import SplitName
from plainfeat.progress import Progress
from plainfeat.search.candidates import Candidate
from plainfeat.search.discovery import search_for_trees
from plainfeat.search.learning import Learner
from plainfeat.search.unsupervised import find_structure
from plainfeat.storage.options import DEFAULTS, OPTION_NAMES, Features, check_option_names

Target = str | Feature | ArrayLike
Function = TypeVar("Function", bound=Callable[..., Any])
# The default `max_features` for boosted trees, which can use more features than a person can read.
MAX_FEATURES_FOR_TREES = 50

# For each function, the error message to show when it is given an option that only `discover` accepts.
_UNSUPPORTED_OPTION = {
    "fit": "fit keeps every feature, so it takes no {}. Use discover to choose.",
    "find_features": "{} shapes a model, and find_features fits none. Give it to your own.",
}


def _checks_keywords(function: Function) -> Function:
    """Make an unknown keyword raise a `PlainfeatError` with advice, in place of Python's `TypeError`."""

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if unknown := sorted(keywords.keys() - signature(function).parameters):
            check_option_names(unknown)
            raise PlainfeatError(_UNSUPPORTED_OPTION[function.__name__].format(unknown[0]))
        return function(*arguments, **keywords)

    return cast(Function, checked)


@overload
def discover(
    rows: Any,
    tables: Tables = None,
    target: None = None,
    *,
    time: str | None = None,
    horizon: Length | None = None,
    label_delay: Length | None = None,
    time_unit: str | None = None,
    entity: str | Sequence[str] | None = None,
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    every: Length | None = None,
    where: Feature | str | None = None,
    population: Lookup | str | None = None,
    task: str | None = None,
    positive: Level | None = None,
    metric: str | None = None,
    weight: Any = None,
    exposure: str | None = None,
    max_features: int = 12,
    include: Features | None = None,
    candidates: Features | None = None,
    exclude: str | Iterable[str] | None = None,
    protected: str | Iterable[str] | None = None,
    monotone: Mapping[str, int] | None = None,
    holidays: str | None = None,
    meaning: bool | str | Sequence[str] = False,
    text_model: str | Path | None = None,
    test: float | str | date | None = None,
    split: SplitName | None = None,
    refit: bool = True,
    check: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> Structure: ...
@overload
def discover(
    rows: Any,
    tables: Tables = None,
    target: Target = ...,
    *,
    time: str | None = None,
    horizon: Length | None = None,
    label_delay: Length | None = None,
    time_unit: str | None = None,
    entity: str | Sequence[str] | None = None,
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    every: Length | None = None,
    where: Feature | str | None = None,
    population: Lookup | str | None = None,
    task: str | None = None,
    positive: Level | None = None,
    metric: str | None = None,
    weight: Any = None,
    exposure: str | None = None,
    max_features: int = 12,
    include: Features | None = None,
    candidates: Features | None = None,
    exclude: str | Iterable[str] | None = None,
    protected: str | Iterable[str] | None = None,
    monotone: Mapping[str, int] | None = None,
    holidays: str | None = None,
    meaning: bool | str | Sequence[str] = False,
    text_model: str | Path | None = None,
    test: float | str | date | None = None,
    split: SplitName | None = None,
    refit: bool = True,
    check: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model: ...
@_checks_keywords
def discover(
    rows: Any,
    tables: Tables = None,
    target: Target | None = None,
    *,
    time: str | None = None,
    horizon: Length | None = None,
    label_delay: Length | None = None,
    time_unit: str | None = None,
    entity: str | Sequence[str] | None = None,
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    every: Length | None = None,
    where: Feature | str | None = None,
    population: Lookup | str | None = None,
    task: str | None = None,
    positive: Level | None = None,
    metric: str | None = None,
    weight: Any = None,
    exposure: str | None = None,
    max_features: int = 12,
    include: Features | None = None,
    candidates: Features | None = None,
    exclude: str | Iterable[str] | None = None,
    protected: str | Iterable[str] | None = None,
    monotone: Mapping[str, int] | None = None,
    holidays: str | None = None,
    meaning: bool | str | Sequence[str] = False,
    text_model: str | Path | None = None,
    test: float | str | date | None = None,
    split: SplitName | None = None,
    refit: bool = True,
    check: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model | Structure:
    """Find a few readable features that predict `target`, and fit an additive model to them.

    If files or Spark DataFrames are too large for memory, the search uses a sample of entities, and the summary reports
    this.

    Parameters
    ----------
    rows : DataFrame, path or Events
        The main table, with one row for each prediction. If it is an `Events` declaration, the rows are generated from
        that event log: see `every` and `where`.
    tables : mapping or database, default=None
        The other tables, as a mapping from name to DataFrame or path. Or a database, as a file, URL or connection.
    target : str, Feature or array-like, default=None
        A column of the rows, one value for each row, or a formula such as `visits.next("1mo").count()`.
        With None, the selection is unsupervised.
    time : str, default=None
        The column of `rows` that holds the prediction time. By default it is inferred, if any table has times.
    horizon : str or int, default=None
        The period after the prediction time that a target column covers, such as "1mo" for next month's spend. A target
        formula doesn't need this.
    label_delay : str or int, default=None
        How long after the horizon a label is final. Rows whose label is not yet final are dropped.
    time_unit : str, default=None
        The unit of `time`, such as "cycle", if `time` is a number. It is not needed if a table declares the unit.
    entity : str or list of str, default=None
        The columns that identify an entity, such as a customer. A random split keeps an entity's rows together. By
        default it is inferred.
    schema : list of Events, Versions or Lookup, default=None
        Declarations of `tables`. Any other table's declaration is inferred, and shown in the summary.
    columns : mapping of str to Column, default=None
        Facts about columns, such as their kind or unit. By default they are inferred.
    every : str or int, default=None
        For an event log: the time between predictions, such as "month" or "14d". By default it is about as long as the
        horizon.
    where : Feature or str, default=None
        For a log: the condition that an entity must meet to get a row.
    population : Lookup or str, default=None
        For a log: the table that lists the entities to predict for. By default they are those with a record.
    task : {"regression", "binary", "multiclass"}, default=None
        By default it is inferred from the target.
    positive : str, number or bool, default=None
        The positive class of a binary target. By default it is True or 1, or else the rarer class.
    metric : str, default=None
        The metric that is reported first. By default it is "r2", "auc", or a deviance for a rate.
    weight : str or array-like, default=None
        The sample weights: a column, or one number for each row.
    exposure : str, default=None
        A column to which the target is proportional, such as years insured. The model then fits a rate.
    max_features : int, default=12
        The most features to keep. Fewer are kept if the others add little.
    include : list or mapping of Feature or str, default=None
        Features or columns that are always kept.
    candidates : list or mapping of Feature or str, default=None
        The features or columns to choose among. By default candidates are generated.
    exclude : str or list of str, default=None
        Columns or tables that no feature may read, each written as "column", "table.column" or "table".
    protected : str or list of str, default=None
        Columns such as sex, which no feature may read. The report names their proxies, and compares their groups.
    monotone : mapping of str to int, default=None
        Monotonic constraints by feature or column: 1 if its effect may only rise, and -1 if it may only fall.
    holidays : str, default=None
        A country or region, such as "US" or "GB-SCT", whose public holidays are tried for each date.
    meaning : bool or list of str, default=False
        Whether to try the embedding similarity of text columns. With phrases, also the similarity to each phrase.
    text_model : str or path, default=None
        For `meaning`: a name on the model hub, or a folder. By default all-MiniLM-L6-v2 is downloaded.
    test : float, str or date, default=None
        The holdout rows: their share (0.2 by default), the time at which they begin, or a yes/no column.
    split : {"time", "random"}, default=None
        How rows are split for the holdout and for cross-validation. By default it is "time" if there is a prediction
        time, or a date that the target changes with.
    refit : bool, default=True
        Whether to fit the effects again on all rows, after the holdout rows have been scored.
    check : bool, default=True
        Whether to check the logs for stray dates, outages and records that were loaded twice.
    seed : int, default=0
        The random seed. The same seed and data give the same model.
    progress : callable, default=None
        Called with the name of the current stage, the steps done and the total number of steps.

    Returns
    -------
    Model or Structure
        The fitted `Model`. With no target, a `Structure`, which has one feature for each group of correlated
        candidates.

    Examples
    --------
    >>> import numpy as np, polars as pl, plainfeat as pf
    >>> size, age, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> homes = pl.DataFrame({"size": size, "age": age, "price": 5 * size + noise})
    >>> list(pf.discover(homes, target="price").features)
    ['size']
    """
    request = make_request(rows, tables, target, DEFAULTS.updated(_options_among(locals())))
    if target is None:
        return _structure(request, progress_of(progress))
    return Model(searched(request, progress_of(progress)))


@_checks_keywords
def fit(
    features: Features,
    rows: Any,
    tables: Tables = None,
    target: Target | None = None,
    *,
    time: str | None = None,
    horizon: Length | None = None,
    label_delay: Length | None = None,
    time_unit: str | None = None,
    entity: str | Sequence[str] | None = None,
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    every: Length | None = None,
    where: Feature | str | None = None,
    population: Lookup | str | None = None,
    task: str | None = None,
    positive: Level | None = None,
    metric: str | None = None,
    weight: Any = None,
    exposure: str | None = None,
    protected: str | Iterable[str] | None = None,
    monotone: Mapping[str, int] | None = None,
    test: float | str | date | None = None,
    split: SplitName | None = None,
    refit: bool = True,
    check: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Fit an additive model to your own features, with no selection.

    Parameters
    ----------
    features : FeatureSet, or list or mapping of Feature or str
        The features or columns. All of them are kept.
    rows, tables, target
        As for `discover`. A target is required.

    Other Parameters
    ----------------
    time, horizon, label_delay, time_unit, entity, schema, columns, every, where, population
        How the rows and tables are read. See `discover`, which has the same defaults.
    task, positive, metric, weight, exposure, protected, monotone, test, split, refit, check, seed, progress
        How the model is fitted and evaluated. See `discover`, which has the same defaults.

    Returns
    -------
    Model

    Examples
    --------
    >>> import polars as pl, plainfeat as pf
    >>> loans = pl.DataFrame({"debt": [10, 40, 90, 70] * 25, "income": [50, 60, 80, 90, 100] * 20})
    >>> loans = loans.with_columns(is_late=pl.col("debt") > 0.6 * pl.col("income"))
    >>> model = pf.fit({"burden": pf.col("debt") / pf.col("income")}, loans, target="is_late")
    >>> model.predict(pl.DataFrame({"debt": [10, 90], "income": [80, 80]})).tolist()
    [False, True]
    """
    options = DEFAULTS.updated(_options_among(locals()))
    options = replace(options, include=features, candidates={}, max_features=len(named_nodes(features, "features")))
    # An empty `candidates` turns the search off. That setting is not saved in the model, so that `Model.revise` can
    # still search.
    request = make_request(rows, tables, _required(target), options).with_saved_options(candidates=None)
    return Model(searched(request, progress_of(progress)))


@_checks_keywords
def find_features(
    rows: Any,
    tables: Tables = None,
    target: Target | None = None,
    *,
    time: str | None = None,
    horizon: Length | None = None,
    label_delay: Length | None = None,
    time_unit: str | None = None,
    entity: str | Sequence[str] | None = None,
    schema: Iterable[Declaration] | None = None,
    columns: Mapping[str, Column] | None = None,
    every: Length | None = None,
    where: Feature | str | None = None,
    population: Lookup | str | None = None,
    task: str | None = None,
    positive: Level | None = None,
    metric: str | None = None,
    weight: Any = None,
    exposure: str | None = None,
    max_features: int = MAX_FEATURES_FOR_TREES,
    include: Features | None = None,
    candidates: Features | None = None,
    exclude: str | Iterable[str] | None = None,
    protected: str | Iterable[str] | None = None,
    holidays: str | None = None,
    meaning: bool | str | Sequence[str] = False,
    text_model: str | Path | None = None,
    test: float | str | date | None = None,
    split: SplitName | None = None,
    refit: bool = True,
    check: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> FoundFeatures:
    """Find readable features, including useful raw columns, for your own gradient-boosted trees.

    Parameters
    ----------
    rows, tables, target
        As for `discover`. A target is required.
    max_features : int, default=50
        The most features to keep.

    Other Parameters
    ----------------
    time, horizon, label_delay, time_unit, entity, schema, columns, every, where, population
        How the rows and tables are read. See `discover`, which has the same defaults.
    include, candidates, exclude, protected, holidays, meaning, text_model
        Which features are tried. See `discover`, which has the same defaults.
    task, positive, metric, weight, exposure, test, split, refit, check, seed, progress
        How the features are evaluated. See `discover`, which has the same defaults.

    Returns
    -------
    FoundFeatures
        The features. Use `training_matrix` to train a model without target leakage, and `matrix` for new rows.

    Examples
    --------
    >>> import numpy as np, polars as pl, plainfeat as pf
    >>> size, age, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> homes = pl.DataFrame({"size": size, "age": age, "price": 5 * size + noise})
    >>> pf.find_features(homes, target="price", max_features=1).training_matrix.columns
    ['size']
    """
    options = DEFAULTS.updated(_options_among(locals()))
    request = make_request(rows, tables, _required(target), options)
    return FoundFeatures(searched(request, progress_of(progress), search_for_trees))


def _options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in OPTION_NAMES}


def _required(target: Target | None) -> Target:
    if target is None:
        raise PlainfeatError('Name what to predict, as in target="spend".')
    return target


def _structure(request: SearchRequest, progress: Progress) -> Structure:
    """Select features without a target: one for each group of correlated candidate features."""
    problem, reading = request.problem, request.reading
    kept, findings = find_structure(problem, reading.tables, request.steering, progress)
    features, encodings, _ = learn_features(request, kept, fill=True, scale=True)
    notes = (*findings.notes, *(check.words for check in problem.checks))
    findings = replace(findings, tables=schema_words(reading.schema), notes=notes)
    return Structure(features, encodings, findings, problem.question.population)


def learn_features(
    request: SearchRequest, kept: Mapping[str, Candidate], *, fill: bool, scale: bool
) -> tuple[FeatureSet, list[Encoding], list[pl.Series]]:
    """Fit the candidates in `kept` on all rows. Return them as features, with their encodings and training values.

    The values are cross-fitted: a row's value never uses its own label.
    """
    problem = request.problem
    learner = Learner(problem, np.arange(len(problem)), request.steering.seed)
    nodes, values = {name: learner.frozen(each) for name, each in kept.items()}, learner.values(list(kept.values()))
    encodings = [
        learn_encoding(name, nodes[name], own, is_category=kept[name].is_category, fill=fill, scale=scale)
        for name, own in zip(kept, values, strict=True)
    ]
    return FeatureSet.frozen(nodes, problem.batch(), problem.columns, encodings), encodings, values
