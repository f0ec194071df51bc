"""`group` finds the features that carry the same information, and `compare` scores sets of features."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.requests import arguments
from plainfeat.api.requests.request import checked_features, read_data, with_declarations_of
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.errors import PlainfeatError
from plainfeat.inference.statistics import sample_of
from plainfeat.search.candidates import users_candidate
from plainfeat.search.comparison import compare_sets
from plainfeat.search.results.findings import FeatureGroups
from plainfeat.search.results.grouping import group_members
from plainfeat.search.selection.binning import bin_candidates
from plainfeat.search.steering import Steering
from plainfeat.storage.options import DEFAULTS, SELECTION_OPTIONS, Features


def group(
    features: Features, rows: Any, tables: Mapping[str, Any] | None = None, *, time: str | None = None
) -> FeatureGroups:
    """Cluster features that carry nearly the same information.

    Each group has a `name`, the feature that represents the group (`chosen`), and its other features (`runners_up`).

    Parameters
    ----------
    features : FeatureSet, mapping or list of column names
    rows : frame or path
    tables : mapping, optional
    time : str, optional
        The column of `rows` that holds the prediction time. It is not needed if `features` is a `FeatureSet`.

    Examples
    --------
    >>> import plainfeat as pf
    >>> rows = pl.DataFrame({"metres": range(100), "centimetres": range(0, 10_000, 100)})
    >>> len(pf.group(["metres", "centimetres"], rows))
    1
    """
    if not isinstance(features, FeatureSet):
        named = arguments.named_nodes(features, "features")
        features = FeatureSet({name: Feature(node) for name, node in named.items()}, time)
    whole = features.batch(rows, tables, learning=True)
    if whole.rows.height == 0:
        raise PlainfeatError(f"There are no rows in {whole.rows.label}.")
    batch = features.batch(whole.rows.take(sample_of(whole.rows.height)), whole.database)
    candidates = [users_candidate(name, feature.node) for name, feature in features.items()]
    binned = bin_candidates(candidates, batch.values([candidate.node for candidate in candidates]))
    return group_members(dict(zip(features, binned, strict=True)))


def compare(
    sets: Mapping[str, Features],
    rows: Any,
    tables: Mapping[str, Any] | None = None,
    target: Any = None,
    *,
    metric: str | None = None,
    test: Any = None,
    seed: int = 0,
    **question: Any,
) -> pl.DataFrame:
    """Score sets of features on the same cross-validation folds. The holdout rows are not used.

    Parameters
    ----------
    sets : mapping
        The features of each set, by the set's name.
    rows, tables, target, metric, test, seed, **question
        As for `fit`, except that `protected` and `monotone` are not taken.

    Returns
    -------
    polars.DataFrame
        One row for each set, with its number of features and its score. It also has the gap to the best score, a 95%
        confidence interval for the gap, and whether the gap could be noise.

    Examples
    --------
    >>> import plainfeat as pf
    >>> rows = pl.DataFrame({"area": range(200), "floor": [1, 2] * 100, "rent": range(0, 2_000, 10)})
    >>> pf.compare({"small": ["area"], "large": ["area", "floor"]}, rows, target="rent").height
    2
    """
    if not isinstance(sets, Mapping) or not sets or target is None:
        raise PlainfeatError(
            'compare takes named sets of features and a target: compare({"small": f1}, rows, target="y").'
        )
    if ignored := {*SELECTION_OPTIONS, "protected", "monotone"} & set(question):
        raise PlainfeatError(f"compare scores each set as it is given, so it takes no {min(ignored)}. Leave it out.")
    named = {name: arguments.named_nodes(features, f'The set "{name}"') for name, features in sets.items()}
    options = with_declarations_of(DEFAULTS.updated(question), sets.values())
    own = [node for nodes in named.values() for node in nodes.values()]
    reading = read_data(rows, tables, options, target=target, own=own, infers_tables=False)
    steering = Steering(metric=metric, test=arguments.holdout_option(test), seed=arguments.whole_number(seed, "seed"))
    return compare_sets(
        reading.problem, {name: checked_features(reading, nodes) for name, nodes in named.items()}, steering
    )
