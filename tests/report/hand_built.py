"""Models with known effects and every kind of basis, so that no test depends on what the search would choose."""

from dataclasses import replace

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat.api.model import predictor_of
from plainfeat.api.predictor import Predictor
from plainfeat.definitions.nodes import Col
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Basis, Curves, Knots, Levels
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question
from plainfeat.models.scales import Scale
from plainfeat.search.results.findings import FeatureGroups, Findings

TASKS = {
    Scale.ADDS: Task("regression"),
    Scale.MULTIPLIES: Task("regression"),
    Scale.ODDS: Task("binary", ("paid", "late")),
    Scale.CLASSES: Task("multiclass", ("bronze", "gold", "silver")),
}
NO_FINDINGS = Findings("r2", 100, 0, 0, "", False, None, (), (), FeatureGroups(), ())
FLAVOURS = Levels(("lemon", "vanilla"))
BASES = {
    "visits": Knots((0.0, 10.0), extends=True),
    "balance": Knots((-100.0, 0.0, 0.5, 2500.0)),
    "plan": Levels(("Basic", "Plus", "missing")),
    "is_member": Levels((True, False)),
    "branch": Levels(tuple(range(-4, 250))),
    "warmth": Curves(FLAVOURS, Knots((5.0, 20.0, 35.0))),
}
# Knots themselves, values between and beyond them, unseen categories, special codes and missing values.
ROWS = pl.DataFrame(
    {
        "visits": [3, 0, 14, -2, None, 7],
        "balance": [0.25, -100.0, 9000.0, -350.0, None, -999.0],
        "plan": ["Plus", "Basic", "Gold", "missing", None, "Plus"],
        "is_member": [True, False, True, False, None, True],
        "branch": [-3, 249, 1000, 0, None, 17],
        "temperature": [12.5, 35.0, 40.0, None, 20.0, 2.0],
        "flavour": ["lemon", "vanilla", "mint", "lemon", None, "vanilla"],
    }
)


def term_for(name: str, feature: pf.Feature, basis: Basis, effects) -> Term:
    table = tuple(map(tuple, np.reshape(effects, (basis.size, -1)).astype(float).tolist()))
    errors = tuple((0.1,) * len(row) for row in table)
    return Term(name, feature.fingerprint, basis, table, errors, (1 / basis.size,) * basis.size)


def altered(model: pf.Model, **changes) -> pf.Model:
    return pf.Model(replace(predictor_of(model), additive=replace(model.additive, **changes)))


def pooled_and_multiplied(scale: Scale = Scale.ODDS) -> pf.Model:
    """Levels that share an effect, a gate, and one curve with a multiplier for each group."""
    features = {
        "plan": pf.col("plan"),
        "gated": pf.when(pf.col("is_member"), pf.col("visits"), None),
        "warmth": pf.col("temperature").for_each(pf.col("flavour")),
    }
    multipliers, plans = (1.0, 2.5, 0.0, 0.0), Levels(("Basic", "Plus", "Max", "Team", "TreeFit"))
    curves = term_for("warmth", features["warmth"], BASES["warmth"], np.outer(multipliers, [0, 0.3, 0.6, 0.2]))
    terms = [
        term_for("plan", features["plan"], plans, [0, 0.7, 0.7, 0.7, -0.2, -0.2, 0.1]),
        term_for("gated", features["gated"], Knots((0.0, 2.0, 4.0, 10.0)), [0, 0, 0.2, 0.8, -0.5]),
        replace(curves, multipliers=multipliers),
    ]
    return model_of(features, terms, scale, (0.5,))


def model_of(features, terms, scale=Scale.ADDS, baseline=(20.0,), target=None, task=None) -> pf.Model:
    additive = AdditiveModel(task or TASKS[scale], scale, baseline, tuple(terms))
    findings = replace(NO_FINDINGS, metric="r2" if scale.has_free_dispersion else "auc")
    return pf.Model(Predictor(pf.FeatureSet(features), additive, Question(target or Col("outcome")), findings))


def every_basis(scale: Scale, names=tuple(BASES)) -> pf.Model:
    random, outputs = np.random.default_rng(0), 3 if scale is Scale.CLASSES else 1
    special = {
        "warmth": pf.col("temperature").for_each(pf.col("flavour")),
        "balance": pf.col("balance", codes=[-999], unit="USD"),
    }
    features = {name: special[name] if name in special else pf.col(name) for name in names}
    terms = [
        term_for(name, feature, BASES[name], random.normal(0, 0.6, (BASES[name].size, outputs)))
        for name, feature in features.items()
    ]
    return model_of(features, terms, scale, tuple(random.normal(0, 1, outputs).tolist()))


def visits_and_plan() -> pf.Model:
    """Spend = 20 + 5 x visits + 15 on Plus."""
    features = {"visits": pf.col("visits", unit="visits", label="completed visits"), "plan": pf.col("plan")}
    visits = term_for("visits", features["visits"], BASES["visits"], [0, 50, 10])
    plan = term_for("plan", features["plan"], Levels(("Basic", "Plus")), [0, 15, 6, 6])
    terms = [replace(visits, shares=(0.8, 0.2, 0)), replace(plan, shares=(0.6, 0.4, 0, 0))]
    return model_of(features, terms, target=pf.col("spend", unit="USD").node)


def expected_of(model: pf.Model, rows, tables=None) -> np.ndarray:
    """A column of values, one of the positive class's chances, or one for each of several classes."""
    if model.task == "regression":
        return model.predict(rows, tables)[:, None]
    chances = model.predict_proba(rows, tables)
    return chances[:, [model.additive.task.positive_position]] if model.task == "binary" else chances
