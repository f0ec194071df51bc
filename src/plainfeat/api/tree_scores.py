"""Found features have no model of their own, so their backtest scores boosted trees, as a user's model might be."""

import numpy as np
import polars as pl

from plainfeat.api.predictor import Predictor
from plainfeat.engine.batch import Batch
from plainfeat.models.bases import Floats
from plainfeat.models.matrices import tree_column


def boosted_predictions(found: Predictor, batch: Batch) -> Floats:
    """Fit trees to the training rows' features, and predict `batch`, in the layout of `Problem.outcomes`."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    assert found.findings.for_trees is not None
    columns, training = found.findings.for_trees.columns, found.trained_on()
    problem, rows = training.problem, training.fitted.rows
    outcomes, weights = problem.outcomes[rows], problem.weights[rows]
    if not columns:
        return np.tile(np.average(outcomes, axis=0, weights=weights), (batch.rows.height, 1))

    def matrix(values: pl.DataFrame) -> Floats:
        encoded = (tree_column(values.get_column(column.name), column.levels).to_physical() for column in columns)
        return np.column_stack([each.cast(pl.Float64).to_numpy() for each in encoded])

    seen, new = matrix(training.values(found.features))[problem.places[rows]], matrix(found.features.frame_for(batch))
    # Early stopping splits the rows by class, which fails if a class has one row.
    settings = {
        "categorical_features": [column.levels is not None for column in columns],
        "early_stopping": False,
        "random_state": found.question.search.seed,
    }
    if problem.task.name == "regression":
        loss = "squared_error" if found.question.family is None else "poisson"
        regressor = HistGradientBoostingRegressor(loss=loss, **settings).fit(seen, outcomes[:, 0], weights)
        return np.asarray(regressor.predict(new)[:, None])
    is_binary = problem.task.name == "binary"
    classes = outcomes[:, 0].astype(int) if is_binary else outcomes.argmax(axis=1)
    classifier = HistGradientBoostingClassifier(**settings).fit(seen, classes, weights)
    chances = np.zeros((len(new), len(problem.task.classes)))
    chances[:, classifier.classes_] = classifier.predict_proba(new)
    return chances[:, 1:] if is_binary else chances
