"""`FeatureSearch`: the search as a scikit-learn transformer."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from plainfeat.api.discovery import MAX_FEATURES_FOR_TREES, learn_features
from plainfeat.api.encoder import Encoder
from plainfeat.api.requests import arguments
from plainfeat.api.requests.request import make_request
from plainfeat.definitions.columns import Column, Kind
from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats
from plainfeat.progress import silently
from plainfeat.search.candidates import Candidate, by_name
from plainfeat.search.discovery import choose_features, choose_for_trees
from plainfeat.search.patterns.rows.columns import raw_candidates
from plainfeat.search.proposals import UsersCandidates
from plainfeat.search.selection.stepwise import single_threaded_blas
from plainfeat.search.steering import Steering
from plainfeat.search.unsupervised import find_structure
from plainfeat.search.validation.holdout import FEWEST_DEVELOPMENT_ROWS
from plainfeat.storage.options import DEFAULTS, Features
from plainfeat.tables.table import Table

# If no feature is found, the output is one column of zeros with this name, because estimators reject an input that has
# no columns.
NO_FEATURES = "no features"
_SEARCH_OPTIONS = (
    "max_features",
    "include",
    "exclude",
    "protected",
    "columns",
    "time",
    "entity",
    "meaning",
    "text_model",
)


class FeatureSearch(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Find readable features, and output them as numbers. Without `y`, the selection is unsupervised.

    Parameters
    ----------
    max_features : int, optional
        The most features to keep. The default is 12, or 50 with `for_trees`.
    for_trees : bool, default False
        Whether to choose features for boosted trees, as `find_features` does.
    task, include, exclude, protected, columns, time, horizon, entity, meaning, text_model : optional
        As for `discover`.
    fill : bool, default True
        Whether to replace a missing value with its column's mean. Otherwise it is NaN.
    scale : bool, default False
        Whether to standardise numbers.
    random_state : int, RandomState or None, default 0

    Attributes
    ----------
    features_ : FeatureSet
    encoder_ : Encoder
        The features with their encodings. It can be saved.

    Examples
    --------
    >>> import plainfeat as pf
    >>> table = np.random.default_rng(0).normal(size=(300, 4))
    >>> pf.FeatureSearch().fit(table[:, :3], table[:, 1] + table[:, 3]).get_feature_names_out().tolist()
    ['x1']
    """

    def __init__(
        self,
        max_features: int | None = None,
        *,
        for_trees: bool = False,
        task: str | None = None,
        include: Features | None = None,
        exclude: str | Iterable[str] | None = None,
        protected: str | Iterable[str] | None = None,
        columns: Mapping[str, Column] | None = None,
        time: str | None = None,
        horizon: str | None = None,
        entity: str | Sequence[str] | None = None,
        meaning: bool | str | Sequence[str] = False,
        text_model: str | None = None,
        fill: bool = True,
        scale: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.max_features = max_features
        self.for_trees = for_trees
        self.task = task
        self.include = include
        self.exclude = exclude
        self.protected = protected
        self.columns = columns
        self.time = time
        self.horizon = horizon
        self.entity = entity
        self.meaning = meaning
        self.text_model = text_model
        self.fill = fill
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:  # noqa: N803
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:  # noqa: N803
        """Fit, and return the feature matrix of the training rows.

        Unlike `transform`, this method cross-fits target encodings, so a row's value never uses its own label.
        """
        return self._fit(X, y)

    def transform(self, X: Any) -> Floats:  # noqa: N803
        check_is_fitted(self)
        return _never_empty(self.encoder_.array(self._named_columns(X, reset=False)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the output columns. `input_features` is checked, but doesn't change them."""
        check_is_fitted(self)
        if input_features is not None:
            if hasattr(self, "feature_names_in_") and list(input_features) != list(self.feature_names_in_):
                raise PlainfeatError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise PlainfeatError(
                    f"input_features should have length equal to the {self.n_features_in_} columns of the fit; "
                    f"got {len(input_features)}."
                )
        return np.array(self.encoder_.columns or [NO_FEATURES], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoder_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, given: Any, y: Any) -> Floats:
        rows, target = Table.open(self._named_columns(given, reset=True), "rows", learning=True), None
        is_searched = rows.height >= FEWEST_DEVELOPMENT_ROWS
        options = {name: getattr(self, name) for name in _SEARCH_OPTIONS}
        if self.max_features is None:
            options["max_features"] = MAX_FEATURES_FOR_TREES if self.for_trees else DEFAULTS.max_features
        if y is not None:
            labelled, name = arguments.with_array_column(rows, y, "y")
            if is_searched:
                rows, target, options = labelled, name, options | {"task": self.task, "horizon": self.horizon}
        request = make_request(rows, None, target, DEFAULTS.updated(options | {"seed": self._seed()}))
        problem, steering = request.problem, request.steering
        if len(problem) < rows.height:
            raise PlainfeatError(f"A transformer can't drop rows, so remove them first. {' '.join(problem.notes)}")
        if not is_searched:
            _warn(f"With under {FEWEST_DEVELOPMENT_ROWS} rows there is no search, and the first columns are kept.")
            kept = _first_columns(problem, steering)
        elif y is None:
            kept, _ = find_structure(problem, (), steering, silently)
        else:
            kept = _best_for_target(problem, steering, for_trees=bool(self.for_trees))
        self.features_, encodings, values = learn_features(request, kept, fill=bool(self.fill), scale=bool(self.scale))
        self.encoder_ = Encoder(self.features_, encodings)
        if is_searched and not self.encoder_.columns:
            _warn(f'No feature is better than chance, so the output is one column of zeros, "{NO_FEATURES}".')
        return _never_empty(self.encoder_.encode(values, len(problem)))

    def _named_columns(self, given: Any, *, reset: bool) -> Any:
        """Give the columns the names that they had in `fit`, by position. An array gets x0, x1, and so on."""
        is_frame = hasattr(given, "columns")
        if isinstance(given, list | tuple):
            # Without `dtype=object`, NumPy would convert the numbers to text if the list also contains text.
            given = np.array(given, dtype=object)
        given = validate_data(self, given, reset=reset, skip_check_array=is_frame, dtype=None, ensure_all_finite=False)
        names = list(getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)]))
        if not is_frame:
            return dict(zip(names, given.T, strict=True))
        if hasattr(given, "set_axis"):
            return given.set_axis(names, axis="columns")
        table = Table.open(given, "rows")
        return given if table.names == names else dict(zip(names, table.as_given(), strict=True))

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _best_for_target(problem: Problem, steering: Steering, *, for_trees: bool) -> dict[str, Candidate]:
    """Select features using all the rows. A transformer needs no holdout set, final model or report."""
    rows = np.arange(len(problem))
    with single_threaded_blas():
        if for_trees:
            proposals, _, fit = choose_for_trees(problem, rows, (), steering, silently)
            members = fit.strongest_first()
        else:
            proposals, _, selector = choose_features(problem, rows, (), steering, silently)
            members = selector.members
    # `FeatureSearch` writes no report, so a warning tells the user why a column that leaks the target was dropped.
    for column in proposals.columns():
        if column.left_out and "target" in column.left_out:
            message = f'"{column.name}" {column.left_out}, so it is left out. To keep it, name it in include.'
            warnings.warn(message, PlainfeatWarning, stacklevel=4)
    return by_name([member.candidate for member in members])


def _first_columns(problem: Problem, steering: Steering) -> dict[str, Candidate]:
    """Return the user's required features and the first raw columns, as a fallback when there are few rows."""
    proposals = UsersCandidates(problem, np.arange(len(problem)), (), steering)
    included = proposals.included()
    columns = raw_candidates([profile for profile in proposals.profiles() if profile.kind is not Kind.ENTITY_ID])
    others = [column for column in columns if all(column.node != own.node for own in included)]
    return by_name([*included, *others][: steering.max_features])


def _never_empty(matrix: Floats) -> Floats:
    return matrix if matrix.shape[1] else np.zeros((len(matrix), 1))


def _warn(message: str) -> None:
    warnings.warn(message, PlainfeatWarning, stacklevel=4)
