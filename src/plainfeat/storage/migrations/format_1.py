"""Rewrites the definitions of a format 1 file so that they keep their values.

Format 1 compared ordered categories by their stored values, and later formats compare them by their declared order.
The rewrite changes fingerprints, so it runs after the file's fingerprints have been checked.
"""

from collections.abc import Mapping
from dataclasses import replace

from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Aggregate, Call, Described, Lit, LookupValue, Node, TableSpec, rewrite
from plainfeat.definitions.ordering import BY_ORDER, EXTREME_AGGREGATES, levels_of
from plainfeat.definitions.scopes import Scope
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.question import Population, Question


def upgraded_features(features: Mapping[str, Node], columns: Mapping[str, Column]) -> dict[str, Node]:
    return {name: by_stored_values(node, None, columns) for name, node in features.items()}


def upgraded_population(population: Population | None) -> Population | None:
    if population is None:
        return None
    where = _if_given(population.where)
    return replace(population, table=table_by_stored_values(population.table), where=where)


def upgraded_question(question: Question, columns: Mapping[str, Column]) -> Question:
    target = by_stored_values(question.target, None, columns)
    return replace(question, target=target, population=upgraded_population(question.population))


def upgraded_model(model: AdditiveModel, features: Mapping[str, Node]) -> AdditiveModel:
    """Return the model with its fingerprints (hashes) recomputed from the upgraded definitions in `features`.

    The upgrade does not change the features' values, so the fitted effects are still valid.
    """
    terms = tuple(replace(term, fingerprint=fingerprint(features[term.feature])) for term in model.terms)
    return replace(model, terms=terms)


def by_stored_values(node: Node, scope: Scope = None, row_columns: Mapping[str, Column] = {}) -> Node:
    """Rewrite the definition so that ordered categories are compared by stored value, not by declared order."""

    def change(part: Node) -> Node:
        match part:
            case Call(operation, arguments) if operation in BY_ORDER:
                return Call(operation, tuple(_unordered(each, scope, row_columns) for each in arguments))
            case LookupValue(table, _, _, through):
                through = table_by_stored_values(through) if through else None
                return replace(part, table=table_by_stored_values(table), through=through)
            case Aggregate(function, table, _, where, argument):
                argument = _if_given(argument, table)
                if argument and function in EXTREME_AGGREGATES:
                    argument = _unordered(argument, table, {})
                where = _if_given(where, table)
                return replace(part, table=table_by_stored_values(table), where=where, argument=argument)
        return part

    return rewrite(node, change)


def table_by_stored_values(table: TableSpec) -> TableSpec:
    if rollup := table.rollup:
        rollup = replace(
            rollup,
            source=table_by_stored_values(rollup.source),
            where=_if_given(rollup.where, rollup.source),
            columns=tuple((name, by_stored_values(formula)) for name, formula in rollup.columns),
        )
    return replace(
        table,
        derived=tuple((name, by_stored_values(formula, table)) for name, formula in table.derived),
        links=tuple(replace(link, lookup=table_by_stored_values(link.lookup)) for link in table.links),
        rollup=rollup,
    )


def _if_given(node: Node | None, scope: Scope = None) -> Node | None:
    return None if node is None else by_stored_values(node, scope)


def _unordered(node: Node, scope: Scope, row_columns: Mapping[str, Column]) -> Node:
    """Wrap `node` in `fill_null(None)`, which keeps its values but drops the declared order of its categories."""
    if not levels_of(node, scope, row_columns):
        return node
    return Described(Call("fill_null", (node, Lit(None))), f"{phrase(node, scope)} as stored")
