"""The gains that the search gets from sums of products are those of fitting each model afresh."""

import numpy as np
import polars as pl
import pytest

from plainfeat.api.requests.request import make_request
from plainfeat.definitions.nodes import Col
from plainfeat.search.candidates import Candidate
from plainfeat.search.selection.gains import Expansion, Submodel
from plainfeat.search.selection.significance import global_p_value
from plainfeat.search.selection.stepwise import Selector
from plainfeat.storage.options import DEFAULTS


def selection_with(kept, offered, rows):
    problem = make_request(rows, None, "y", DEFAULTS).problem
    candidates = [Candidate(Col(name)) for name in (*kept, *offered)]
    selection = Selector.start(problem, np.arange(len(problem)), candidates, 0)
    members = selection.pool.members_for(candidates)
    selection.include(members[: len(kept)])
    return selection, members[len(kept) :]


@pytest.fixture
def selection(seed):
    """With few values, so that binning loses nothing."""
    random = np.random.default_rng(seed)
    a, b = random.integers(0, 20, (2, 900))
    c, label = (a + random.integers(0, 20, 900)) // 2, random.choice(list("wxyz"), 900)
    outcome = np.sin(a / 3) + b / 20 + (c / 10) ** 2 + (label == "x") + random.normal(size=900)
    rows = pl.DataFrame({"a": a, "b": b, "c": c, "label": label, "y": outcome})
    return selection_with(["a", "b"], ["c", "label"], rows)


def hat_matrix(selection, terms, more, training):
    """It takes the training rows' outcomes to the scores of all rows."""
    expansion = selection.expansion
    columns = np.column_stack([expansion.columns[:, expansion.columns_of(terms)], *more])
    penalty = np.diag([1e-9] + [expansion.solution.ridge] * (columns.shape[1] - 1))
    return columns @ np.linalg.solve(columns[training].T @ columns[training] + penalty, columns[training].T)


def ridge_fit(selection, terms, more, training):
    return hat_matrix(selection, terms, more, training) @ selection.objective.outcomes[training, 0]


def hat_trace(selection, terms, more, training):
    return np.trace(hat_matrix(selection, terms, more, training)[training])


@pytest.mark.parametrize("terms", [[0, 1], [1], []])
@pytest.mark.parametrize("fold", [None, 2])
def test_a_gain_is_that_of_two_fits_less_the_penalty_for_its_degrees_of_freedom(selection, terms, fold):
    selection, offered = selection
    objective, whole = selection.objective, selection.expansion
    training = np.ones(900, bool) if fold is None else objective.folds.training[fold]
    model, outcomes = Submodel(Expansion(objective, whole.design, whole.solution, training), terms), objective.outcomes
    before = ridge_fit(selection, terms, [], training)
    np.testing.assert_allclose(model.scores[0] + whole.level, before, atol=1e-6)
    gains = model.gains(offered)
    assert len(gains) == 6
    for gain in gains:
        columns = gain.member.columns_by_code(gain.shape)[gain.member.codes]
        after = ridge_fit(selection, terms, [columns], training)
        fall = ((outcomes[:, 0] - before) ** 2 - (outcomes[:, 0] - after) ** 2)[training].sum()
        freedom = hat_trace(selection, terms, [columns], training) - hat_trace(selection, terms, [], training)
        # The ridge of the model's own columns makes the count of degrees of freedom approximate.
        assert gain.value == pytest.approx(fall - 2 * whole.noise * freedom, abs=1.5 * whole.noise)


def test_a_joint_gain_is_that_of_one_fit_with_all_the_candidates(selection):
    selection, offered = selection
    columns = [member.columns_by_code([*member.shapes][-1])[member.codes] for member in offered]
    before, after = (ridge_fit(selection, [0], more, slice(None)) for more in ([], columns))
    outcomes = selection.objective.outcomes[:, 0]
    fall = ((outcomes - before) ** 2 - (outcomes - after) ** 2).sum()
    freedom = hat_trace(selection, [0], columns, slice(None)) - hat_trace(selection, [0], [], slice(None))
    expected = fall - selection.expansion.noise * freedom
    assert selection.submodel([0]).joint_gain(offered) == pytest.approx(expected, rel=5e-3)


def test_the_changes_of_the_scores_are_those_of_a_fit_on_all_rows(selection):
    selection, offered = selection
    model = selection.submodel([0])
    for gain in model.gains(offered):
        columns = gain.member.columns_by_code(gain.shape)[gain.member.codes]
        before, after = (ridge_fit(selection, [0], more, slice(None)) for more in ([], [columns]))
        np.testing.assert_allclose(model.changes(gain)[0], after - before, atol=1e-6)
        assert model.loss == pytest.approx(((selection.objective.outcomes[:, 0] - before) ** 2).sum(), rel=1e-6)


def test_the_global_test_keeps_its_error_rate_on_columns_that_follow_a_kept_one():
    p_values = []
    for seed in range(100):
        random = np.random.default_rng(seed)
        kept = random.normal(size=300)
        useless = {name: kept + random.normal(size=300) for name in "bcdefg"}
        rows = pl.DataFrame({"a": kept, **useless, "y": kept + np.exp(kept / 2) * random.normal(size=300)})
        selection, offered = selection_with(["a"], useless, rows)
        p_values.append(global_p_value(selection.without(), offered))
    assert np.mean(np.array(p_values) < 0.1) < 0.2 and 0.35 < np.mean(p_values) < 0.65


def test_the_loss_from_dropping_a_term_is_that_of_a_fit_without_it(selection):
    selection, _ = selection
    expansion = selection.expansion
    for dropped, loss in enumerate(expansion.drop_losses([0, 1])):
        rise = expansion.explained_by([0, 1]) - expansion.explained_by([1 - dropped])
        assert 0 < rise - loss <= expansion.noise * (len(expansion.columns_of([dropped])) - 1)
