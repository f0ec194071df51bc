"""`discover`, `fit` and `find_features`: from rows, tables and a target to features and a model."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from numpy.typing import ArrayLike

from plainfeat.api.asking.arguments import Features, progress_of
from plainfeat.api.asking.options import DEFAULTS, Keywords, listing_options
from plainfeat.api.asking.request import Request, make_request
from plainfeat.api.encoder import encodings_of
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.searching import keeping_all, searched
from plainfeat.api.found_features import FoundFeatures
from plainfeat.api.model import Model, Tables
from plainfeat.api.structure import Structure
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.errors import PlainfeatError
from plainfeat.inference.schema.words import schema_words
from plainfeat.progress import Progress
from plainfeat.search.features_alone import with_values
from plainfeat.search.tree_discovery import search_for_trees
from plainfeat.search.unsupervised.structure import find_structure

Target = str | Feature | ArrayLike
MOST_FOR_TREES = 50


@overload
def discover(
    rows: Any,
    tables: Tables = None,
    target: None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> Structure: ...
@overload
def discover(
    rows: Any, tables: Tables, target: Target, *, progress: Progress | None = None, **options: Unpack[Keywords]
) -> Model: ...
@overload
def discover(
    rows: Any, tables: Tables = None, *, target: Target, progress: Progress | None = None, **options: Unpack[Keywords]
) -> Model: ...
@listing_options
def discover(
    rows: Any,
    tables: Tables = None,
    target: Target | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> Model | Structure:
    """Find at most `max_features` readable features that predict `target`, and return a `Model` fitted to them.

    With no target it returns a `Structure`: one feature for each group of candidates that is more than noise.
    Files or Spark DataFrames that are too large for memory are searched on a sample of entities, as its notes then say.

    rows: a frame or a file, or a declared table, whose snapshots (`every`, `where`) then are the rows.
    population: a `Lookup`, or its name, that lists whom those snapshots are of. By default it is those with a record.
    target: a column of the rows, one value for each row, or a formula such as `visits.next("1mo").count()`.
    time, horizon: the rows' column of prediction times, and how far past it a target column looks.
    time_unit: what `time` counts, such as "cycle", where it is a number and no declared table says so.
    schema: declarations of `tables`. Any other table's is inferred, and shown in the summary.
    include: features or columns that go in first. candidates: the ones to choose among, in place of generated ones.
    exclude: columns that no feature may read, as "column" or "table.column", or whole tables.
    protected: columns such as sex, which no feature may read. The report names the features that stand in for them,
        and compares their groups.
    columns: a `Column` for any column's name.
    task: "regression", "binary" or "multiclass". metric: the one that leads the results.
    positive: of two classes, the one that chances, reasons and points are about: True or 1, else the rarer.
    exposure: a column that the target is in proportion to, such as years insured. The model is then one of rates.
    weight: a column, or one number for each row. entity: the columns that say whose row it is.
    test: the share of rows kept fresh (0.2), the time from which they are, or a yes/no column that marks them.
    split: "time" judges on the latest rows, and "random" on any. By default a prediction time, or a date that the
        outcome moves with, means "time". Either way the rows of one entity stay together where they have to.
    label_delay: how long after its horizon a label is settled.
    monotone: 1 or -1 for each feature or column whose effect may only rise or only fall.
    refit: whether to fit the effects again on all rows, after the one look at the fresh ones.
    check: False takes the logs as they are, with no search for stray dates, outages and doubled loads.
    meaning: True also tries the closeness in meaning of text columns, and a list of phrases their closeness to each.
    text_model: for `meaning`, a name on the model hub or a folder. Without it all-MiniLM-L6-v2 is downloaded.
    holidays: a country or region, such as "US" or "GB-SCT", whose public holidays are tried for each date.
    progress: called with what is being done, the steps done and the steps in all.
    """
    request = make_request(rows, tables, target, DEFAULTS.updated(options))
    if target is None:
        return _structure(request, progress_of(progress))
    return Model(*searched(request, progress_of(progress)))


def fit(
    features: Features,
    rows: Any,
    tables: Tables = None,
    target: Target | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> Model:
    """Fit a model to your own features, all of them. The options are those of `discover`."""
    if target is None:
        raise PlainfeatError('Name what to predict, as in target="spend".')
    # A later `revise` may fill a gap with any feature.
    request = make_request(rows, tables, target, keeping_all(features, options)).keeping(candidates=None)
    return Model(*searched(request, progress_of(progress)))


@partial(listing_options, max_features=MOST_FOR_TREES)
def find_features(
    rows: Any,
    tables: Tables = None,
    target: Target | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[Keywords],
) -> FoundFeatures:
    """Find at most `max_features` (50) readable features for boosted trees, the useful raw columns among them.

    The options are those of `discover`, apart from `monotone`, which belongs to your own model.
    """
    if target is None:
        raise PlainfeatError('Name what to predict, as in target="spend".')
    if options.get("monotone"):
        raise PlainfeatError("monotone shapes a model, and find_features fits none. Give it to your own.")
    request = make_request(rows, tables, target, DEFAULTS.updated({"max_features": MOST_FOR_TREES, **options}))
    return FoundFeatures(Model(*searched(request, progress_of(progress), search_for_trees)))


def _structure(request: Request, progress: Progress) -> Structure:
    problem, reading = request.problem, request.reading
    found = find_structure(problem, reading.tables, request.steering, progress)
    chosen = with_values(problem, found.kept, request.steering.seed)
    nodes = {name: feature.node for name, feature in chosen.items()}
    encodings = encodings_of(chosen, fill=True, scale=True)
    return Structure(
        FeatureSet.frozen(nodes, problem.batch(), problem.columns, encodings),
        encodings,
        replace(
            found.findings,
            tables=schema_words(reading.schema),
            notes=(*found.findings.notes, *(check.words for check in problem.checks)),
        ),
        problem.question.population,
    )
