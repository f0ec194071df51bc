from dataclasses import replace

import numpy as np
import pytest
from report import calculator
from report.hand_built import ROWS, every_basis, expected_of, pooled_and_multiplied

import plainfeat as pf
from plainfeat.models.scales import Scale
from plainfeat.models.scorecard import FIXED_LINES, line_count


def test_equal_effects_and_straight_stretches_take_one_line():
    frame = pooled_and_multiplied().scorecard().to_frame()
    bands = dict(frame.group_by("name").agg("band").rows())
    assert bands["plan"] == ['is "Basic"', 'is "Plus", "Max" or "Team"', 'is "TreeFit" or anything else', "is missing"]
    assert bands["gated"] == ["below 2", "from 2 to below 10", "from 10 up", "otherwise"]
    assert bands["warmth"][4:] == ['group is "lemon"', 'group is "vanilla"', "group is anything else or missing"]
    assert frame["multiplier"].drop_nulls().to_list() == [1, 2.5, 0]


def test_the_short_table_still_gives_the_prediction():
    model = pooled_and_multiplied()
    values = [(plan, gated, tuple(pair.values())) for plan, gated, pair in model.features.compute(ROWS).rows()]
    by_hand = [calculator.predict(model.scorecard().to_markdown(), list(row)) for row in values]
    np.testing.assert_allclose(by_hand, expected_of(model, ROWS), rtol=5e-4)


@pytest.mark.parametrize("model", [pooled_and_multiplied(), every_basis(Scale.ADDS)])
def test_the_fit_can_count_the_lines(model):
    assert sum(map(line_count, model.additive.terms)) + FIXED_LINES == len(model.scorecard().to_frame())


def test_effects_are_told_by_pool_gate_and_multiplier():
    text = pooled_and_multiplied(Scale.ADDS).summary(300)
    assert "compared with Plus, Max or Team" in text
    assert "for TreeFit or any other value" in text
    assert "-0.750 otherwise" in text
    assert "for lemon; 2.5 times as strong for vanilla; no effect for any other value" in text


def test_multipliers_that_do_not_give_the_curves_are_refused():
    with pytest.raises(pf.PlainfeatError, match="multiplier"):
        replace(pooled_and_multiplied().additive.terms[-1], multipliers=(1.0, 2.0, 0.0, 0.0))
