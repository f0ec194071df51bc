"""Writes an additive model as SQL: each feature's effect, the sum of the effects, and the prediction."""

from collections.abc import Iterator, Mapping, Sequence

from plainfeat.backends.sql.dialects import Argument, Condition, Sql
from plainfeat.backends.sql.features import FeatureQuery
from plainfeat.backends.sql.formulas import arithmetic
from plainfeat.backends.sql.query import Item, Relation, Stage
from plainfeat.backends.sql.values import NUMBERS, SqlOperand, Type, Value, as_float, as_text, raise_if
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Curves, Knots, Level, Levels
from plainfeat.models.intervals import Intervals
from plainfeat.models.matrices import categories_of
from plainfeat.models.outcomes import exposure_rule
from plainfeat.models.scales import LARGEST_SCORE, Scale


def model_sql(
    query: FeatureQuery, model: AdditiveModel, exposure: str | None, interval: tuple[Intervals, float] | None = None
) -> str:
    """Return the SELECT statement that computes a model's predictions, and optionally its prediction intervals."""
    features = Stage(query.results.query, "features", "Each feature's value.", [query.results])
    r = Stage(features.query, "effects", "What each feature adds to the score.", [features])
    classes = model.task.classes
    scores = [[r.sql("CAST(x AS DOUBLE)", x=baseline)] for baseline in model.baseline]
    if periods := model.periods:
        before = [features.name(query.scope.value(node).sql, "is_before") for node in periods.conditions]
        about = f'How the baseline differs in the row\'s period of "{periods.column}".'
        for parts, shifts in zip(scores, zip(*periods.shifts, strict=True), strict=True):
            parts.append(r.name(r.dialect.case(list(zip(before, shifts, strict=True)), 0.0), "period_shift", about))
    for term in model.terms:
        words = sentence(query.features[term.feature])
        values = _named_values(features, term, query.feature(term.feature), words)
        for place, parts in enumerate(scores):
            effect = _effect(r, term, values, [row[place] for row in term.effects])
            whose = f" on {classes[place]!r}" if model.scale is Scale.CLASSES else ""
            parts.append(r.name(effect, f"effect_of_{term.feature}", f"Effect{whose} of: {words}"))
    about = "The baseline plus each feature's effect."
    totals = [r.name(arithmetic.total(r, parts), "score", about) for parts in scores]
    items = _predicted(r, totals, model)
    if exposure is not None:
        units = features.name(query.scope.operand(Col(exposure), f'"{exposure}"').number().sql, exposure)
        is_invalid = r.sql("x IS NULL OR x <= 0", x=units)
        product = raise_if(r, is_invalid, f"{exposure_rule(exposure)}.", r.sql("rate * x", rate=items[0].sql, x=units))
        items = [Item(product, "prediction", "The rate, whose effects multiply, times the exposure.")]
    if interval is not None:
        prediction = r.name(items[0].sql, "predicted", items[0].about)
        items = [Item(prediction, "prediction"), *_interval(r, prediction, *interval)]
    return query.text(items, r)


def tree_column_sql(query: FeatureQuery, name: str, levels: Mapping[str, Sequence[Level] | None]) -> Sql:
    """Return SQL for one column of the feature matrix for tree models: a float, or a category as text."""
    if (own := levels[name]) is None:
        return query.results.sql("CAST(x AS DOUBLE)", x=query.feature(name).number().sql)
    return _by_level(query.results, Levels(tuple(own)), query.feature(name).value(), [*categories_of(own), None])


def _predicted(r: Relation, totals: Sequence[Sql], model: AdditiveModel) -> list[Item]:
    """Return the output columns, by applying the inverse link function to the linear predictors in `totals`."""
    classes = model.task.classes
    if model.scale is Scale.ADDS:
        return [Item(_bounded(r, totals[0], model), "prediction")]
    if model.scale is Scale.CLASSES:
        best = r.name(r.dialect.call("GREATEST", totals), "best_score")
        # This is a softmax. The exponent has a lower limit, because PostgreSQL raises an error if EXP underflows.
        template = "EXP(GREATEST(score - best, -largest))"
        sizes = [r.name(r.sql(template, score=score, best=best, largest=LARGEST_SCORE), "size") for score in totals]
        whole = r.name(arithmetic.total(r, sizes), "all_sizes")
        chances = [r.sql("size / whole", size=size, whole=whole) for size in sizes]
        winners = [(r.sql("a = b", a=score, b=best), label) for score, label in zip(totals, classes, strict=True)]
        return _classified(r.dialect.case(winners), chances, model)
    size = r.sql("EXP(GREATEST(LEAST(score, largest), -largest))", score=totals[0], largest=LARGEST_SCORE)
    if model.scale is Scale.MULTIPLIES:
        return [Item(_bounded(r, size, model), "prediction", "The effects multiply.")]
    chance = r.name(r.sql("odds / (1 + odds)", odds=r.name(size, "odds")), "chance")
    other = r.sql("1 - x", x=chance)
    chances = [other, chance] if model.task.positive_position else [chance, other]
    return _classified(r.dialect.case([(r.sql("x > 0.5", x=chances[1]), classes[1])], classes[0]), chances, model)


def _interval(r: Relation, prediction: Sql, intervals: Intervals, coverage: float) -> Iterator[Item]:
    template = "POWER(GREATEST(x, smallest), CAST(growth AS DOUBLE))"
    size = r.name(r.sql(template, x=prediction, smallest=intervals.floor, growth=intervals.power), "error_size")
    bands = [r.sql("x < edge", x=prediction, edge=edge) for edge in intervals.edges]
    limits = ("GREATEST(y, LEAST(x, bound))", "LEAST(y, GREATEST(x, bound))")
    sides = zip(("low", "high"), intervals.quantiles(coverage), limits, intervals.bounds, strict=True)
    for name, quantiles, limit, bound in sides:
        quantile = r.dialect.case(list(zip(bands, quantiles, strict=False)), quantiles[-1])
        end = r.sql("x + quantile * size", x=prediction, quantile=quantile, size=size)
        end = end if bound is None else r.sql(limit, x=prediction, y=end, bound=bound)
        yield Item(end, name, f"The {name} end of the {100 * coverage:g}% interval.")


def _bounded(r: Relation, prediction: Sql, model: AdditiveModel) -> Sql:
    for template, bound in zip(("GREATEST(x, bound)", "LEAST(x, bound)"), model.bounds, strict=True):
        prediction = prediction if bound is None else r.sql(template, x=prediction, bound=bound)
    return prediction


def _classified(likeliest: Sql, chances: Sequence[Sql], model: AdditiveModel) -> list[Item]:
    labels = [str(label).lower() if isinstance(label, bool) else label for label in model.task.classes]
    named = zip(chances, labels, strict=True)
    return [Item(likeliest, "prediction", "The likeliest class."), *(Item(x, f"chance_{label}") for x, label in named)]


def _named_values(r: Relation, term: Term, feature: SqlOperand, words: str) -> list[Value]:
    """Add the feature's value to the subquery `r` as a named column, and return a list that holds that column.

    If the feature has a separate effect curve for each group (such as each city), the list also has the group's column.
    """
    if isinstance(term.basis, Curves):
        values = list(feature.evaluate(Type.UNKNOWN).parts)
    else:
        values = [feature.number() if isinstance(term.basis, Knots) else feature.evaluate(Type.UNKNOWN)]
    hints = (term.feature, f"{term.feature}_group")
    return [Value(r.name(value.sql, hint, words), value.type) for value, hint in zip(values, hints, strict=False)]


def _effect(r: Relation, term: Term, values: Sequence[Value], effects: Sequence[float]) -> Sql:
    basis = term.basis
    if isinstance(basis, Knots):
        return _along_curve(r, basis, values[0].sql, effects)
    if isinstance(basis, Levels):
        return _by_level(r, basis, values[0], effects)
    size = basis.curve.size
    curves = [_along_curve(r, basis.curve, values[0].sql, effects[n : n + size]) for n in range(0, len(effects), size)]
    return _by_level(r, basis.groups, values[1], curves)


def _along_curve(r: Relation, basis: Knots, x: Sql, effects: Sequence[float]) -> Sql:
    """Interpolate linearly between the effects at the knots. The last of `effects` is for a missing value."""
    knots = [float(knot) for knot in basis.knots]
    branches: list[tuple[Condition, Sql | float]] = [(r.sql("x IS NULL", x=x), effects[-1])]
    if not basis.extends:
        branches.append((r.sql("x < knot", x=x, knot=knots[0]), effects[0]))
    for n in range(len(knots) - 1):
        slope = (effects[n + 1] - effects[n]) / (knots[n + 1] - knots[n])
        line = r.sql("effect + slope * (x - knot)", effect=effects[n], slope=slope, x=x, knot=knots[n])
        extrapolates = basis.extends and n == len(knots) - 2
        branches.append((True if extrapolates else r.sql("x < knot", x=x, knot=knots[n + 1]), line))
    return r.dialect.case(branches, effects[-2])


def _by_level(r: Relation, basis: Levels, value: Value, effects: Sequence[Argument]) -> Sql:
    """Return SQL for the effect of the category in `value`. The last two `effects` are for "other" and null."""
    x, sample = value.sql, basis.levels[0] if basis.levels else None
    if isinstance(sample, str):
        x = as_text(r, value)
    elif isinstance(sample, bool):
        x = x if value.type is Type.FLAG else r.sql("x <> 0", x=as_float(r, value))
    elif sample is not None and not (isinstance(sample, int) and value.type in NUMBERS):
        x = as_float(r, value)
    listed = [(r.sql("a = b", a=x, b=level), effect) for level, effect in zip(basis.levels, effects, strict=False)]
    return r.dialect.case([(r.sql("x IS NULL", x=x), effects[-1]), *listed], effects[-2])
