"""`discover` and `fit`: from rows, tables and a target to a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from plainfeat.api import arguments
from plainfeat.api.arguments import Features
from plainfeat.api.feature_set import ROWS, FeatureSet
from plainfeat.api.model import Model
from plainfeat.api.setup import set_up
from plainfeat.definitions.columns import Column
from plainfeat.definitions.expressions import Feature
from plainfeat.definitions.sources import Declaration
from plainfeat.errors import PlainfeatError
from plainfeat.search.discovery import search
from plainfeat.search.steering import Progress, Steering


def discover(
    rows: Any,
    tables: Mapping[str, Any] | None = None,
    target: Any = None,
    *,
    time: str | None = None,
    horizon: str | None = None,
    schema: Iterable[Declaration] | None = None,
    max_features: int = 10,
    include: Features | None = None,
    candidates: Features | None = None,
    exclude: str | Iterable[str] | None = None,
    columns: Mapping[str, Column] | None = None,
    task: str | None = None,
    metric: str | None = None,
    weight: Any = None,
    test: float | str | date | None = None,
    entity: str | Sequence[str] | None = None,
    label_delay: str | None = None,
    monotone: Mapping[str, int] | None = None,
    refit: bool = True,
    seed: int = 0,
    every: str | None = None,
    where: Feature | str | None = None,
    progress: Progress | None = None,
) -> Model:
    """Find at most `max_features` readable features that predict `target`, and fit a model to them.

    rows: a frame or a file, or a declared table, whose snapshots (`every`, `where`) then are the rows.
    target: a column of the rows, one value for each row, or a formula such as `visits.next("1mo").count()`.
    time, horizon: the rows' column of prediction times, and how far past it a target column looks.
    schema: declarations of `tables`. Any other table's is inferred, and shown in the summary.
    include: features or columns that go in first. candidates: the ones to choose among, in place of generated ones.
    exclude: columns that no feature may read, as "column" or "table.column", or whole tables.
    columns: a `Column` for any column's name.
    task: "regression", "binary" or "multiclass". metric: the one that leads the results.
    weight: a column, or one number for each row. entity: the columns that say whose row it is.
    test: the share of rows kept fresh (0.2), the time from which they are, or a yes/no column that marks them.
    label_delay: how long after its horizon a label is settled.
    monotone: 1 or -1 for each feature or column whose effect may only rise or only fall.
    refit: whether to fit the effects again on all rows, after the one look at the fresh ones.
    progress: called with what is being done, the steps done and the steps in all.
    """
    if target is None:
        raise PlainfeatError('Name what to predict, as in target="spend".')
    included = arguments.named_nodes(include, "include")
    offered = None if candidates is None else arguments.named_nodes(candidates, "candidates")
    for features in (include, candidates):
        if isinstance(features, FeatureSet):
            time, columns = time or features.time, {**features.columns, **(columns or {})}
    most = arguments.whole_number(max_features, "max_features")
    if len(included) > most:
        raise PlainfeatError(f"include has {len(included)} features, but max_features is {most}. Raise max_features.")
    setup = set_up(
        rows,
        tables,
        target=target,
        own=[*included.values(), *(offered or {}).values()],
        infers_tables=offered is None,
        time=time,
        horizon=horizon,
        schema=schema,
        columns=columns,
        task=task,
        weight=weight,
        entity=entity,
        label_delay=label_delay,
        every=every,
        where=where,
    )
    steering = Steering(
        max_features=most,
        include=setup.as_inputs(included),
        candidates=None if offered is None else setup.as_inputs(offered, may_look_ahead=True),
        exclude=frozenset(arguments.names(exclude, "exclude")),
        metric=metric,
        test=arguments.fresh_part(test),
        monotone=arguments.directions(monotone),
        refit=bool(refit),
        seed=arguments.whole_number(seed, "seed"),
    )
    problem = setup.problem
    for what, given in {"exclude": steering.exclude, "monotone": steering.monotone, "columns": columns}.items():
        if given:
            opened = {name: problem.database.table(name) for name in tables or {}}
            arguments.check_known_names(given, what, problem.rows, opened, setup.tables, [*included, *(offered or ())])
    found = search(problem, setup.tables, steering, progress or (lambda *_: None))
    features = FeatureSet(
        {name: Feature(node) for name, node in found.features.items()},
        problem.time,
        columns=problem.columns,
        readings={**problem.database.readings(), ROWS: problem.rows.readings()},
    )
    return Model(features, found.model, problem.question, replace(found.findings, tables=setup.inferred))


def fit(
    features: Features, rows: Any, tables: Mapping[str, Any] | None = None, target: Any = None, **options: Any
) -> Model:
    """Fit a model to your own features, all of them. The options are those of `discover`."""
    if misplaced := {"include", "candidates", "max_features", "exclude"} & set(options):
        raise PlainfeatError(f"fit keeps every feature, so it takes no {misplaced.pop()}. Use discover to choose.")
    count = len(arguments.named_nodes(features, "features"))
    return discover(rows, tables, target, include=features, candidates={}, max_features=count, **options)
