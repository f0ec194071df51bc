"""Infers the unit of a feature, and rejects meaningless arithmetic such as adding dollars to days."""

from plainfeat.definitions.columns import LABEL_KINDS, TIME_KINDS
from plainfeat.definitions.durations import Duration, units_of
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, Trend
from plainfeat.definitions.rules import AGGREGATES, OPERATIONS, UnitRule
from plainfeat.definitions.scopes import Scope, declaration, formula_behind, owner
from plainfeat.definitions.units import PLAIN_NUMBER, Unit
from plainfeat.definitions.windows import cycles_of
from plainfeat.definitions.wording.aggregate_words import elapsed_unit
from plainfeat.definitions.wording.sentences import phrase, plural_phrase
from plainfeat.definitions.wording.words import records_noun
from plainfeat.errors import PlainfeatError

# The largest exponent for which `x ** exponent` gets a unit. No real quantity has a unit with a higher power, and such
# a unit could be too long to print.
HIGHEST_POWER = 100


def unit_of(node: Node, scope: Scope = None) -> Unit | None:
    """Return the unit of a formula, or None if it is unknown.

    Raise an error if the formula adds or compares different units, or does arithmetic on a category, an id or text.
    """
    match node:
        case Lit():
            return None
        case Col() | LookupValue():
            if time_unit := declaration(node, scope).time_unit:
                return Unit.named(units_of(time_unit))
            if text := declaration(node, scope).unit:
                return Unit.parse(text)
            behind = formula_behind(node, scope)
            return unit_of(*behind) if behind else None
        case Described():
            inner = unit_of(node.inner, scope)
            return Unit.parse(node.unit) if node.unit else inner
        case Trend():
            recent = unit_of(node.recent)
            return {"ratio_to_earlier": PLAIN_NUMBER, "change_from_earlier": recent}.get(node.comparison)
        case Aggregate():
            return _aggregate_unit(node)
    return _call_unit(node, scope)


def _aggregate_unit(node: Aggregate) -> Unit | None:
    rule, records = AGGREGATES[node.function], Unit.named(records_noun(node.table), declared=False)
    if node.where is not None:
        unit_of(node.where, node.table)
    measured: Unit | None = records
    if node.argument is not None:
        measured = unit_of(node.argument, node.table)
        if rule.takes == "number" or (rule.unit is UnitRule.SAME and cycles_of(node.window)):
            _refuse_label(node.argument, node.table)
    match rule.unit:
        case UnitRule.SAME:
            return measured
        case UnitRule.RECORDS:
            return records
        case UnitRule.DISTINCT if node.argument is not None:
            return Unit.named(plural_phrase(node.argument, node.table), declared=False)
        case UnitRule.SETTING:
            return Unit.named(elapsed_unit(node))
        case UnitRule.PER_SETTING if measured and isinstance(node.setting, Duration):
            return measured / Unit.named(node.setting.words())
    return _fixed_unit(rule.unit)


def _call_unit(node: Call, scope: Scope) -> Unit | None:
    rule, arguments = OPERATIONS[node.operation], node.arguments
    units = [unit_of(argument, scope) for argument in arguments]
    if rule.takes == "number":
        for argument in arguments:
            _refuse_label(argument, scope)
    # Multiplying or dividing by a constant does not change the unit.
    factors = [PLAIN_NUMBER if isinstance(part, Lit) else unit for part, unit in zip(arguments, units, strict=True)]
    match rule.unit, factors:
        case UnitRule.SAME, _ if node.operation == "sub" and _is_time(arguments[0], scope):
            return Unit.named("days")
        case UnitRule.SAME, _:
            return _shared_unit(node, units, scope)
        case UnitRule.FIRST, _:
            return units[0]
        case UnitRule.COMPARED, _:
            _shared_unit(node, units, scope)
        case UnitRule.PRODUCT, [Unit() as left, Unit() as right]:
            return left * right
        case UnitRule.QUOTIENT, [Unit() as left, Unit() as right]:
            return left / right
        case UnitRule.ROOT, [Unit() as base]:
            return base**0.5
        case UnitRule.POWER, [Unit() as base, _] if isinstance(arguments[1], Lit):
            exponent = arguments[1].value
            return base**exponent if isinstance(exponent, int | float) and abs(exponent) <= HIGHEST_POWER else None
        case UnitRule.SETTING, _ if isinstance(arguments[-1], Lit):
            return Unit.named(str(arguments[-1].value))
    return _fixed_unit(rule.unit)


def _fixed_unit(rule: UnitRule | str) -> Unit | None:
    if isinstance(rule, str):
        return Unit.named(rule)
    return PLAIN_NUMBER if rule is UnitRule.PLAIN else None


def _shared_unit(node: Call, units: list[Unit | None], scope: Scope) -> Unit | None:
    """Return the arguments' common unit, or None. Raise an error if two declared units differ."""
    known = [(argument, unit) for argument, unit in zip(node.arguments, units, strict=True) if unit is not None]
    declared = [(argument, unit) for argument, unit in known if unit.declared and unit.powers]
    for argument, unit in declared[1:]:
        if unit != declared[0][1]:
            raise PlainfeatError(
                f"{phrase(declared[0][0], scope)!r} is in {declared[0][1]} and {phrase(argument, scope)!r} is in "
                f"{unit}, so they can't be added or compared. Convert one and give it the other's unit with "
                ".described(unit=...)."
            )
    candidates = {unit for _, unit in declared or known}
    return candidates.pop() if len(candidates) == 1 else None


def _is_time(node: Node, scope: Scope) -> bool:
    return isinstance(node, Col | LookupValue) and declaration(node, scope).kind in TIME_KINDS


def _refuse_label(node: Node, scope: Scope) -> None:
    if isinstance(node, Col | LookupValue) and (kind := declaration(node, scope).kind) in LABEL_KINDS:
        raise PlainfeatError(
            f'"{owner(node, scope)[1]}" is declared as {kind}, so arithmetic on it means nothing. '
            "Count it, compare it, or declare another kind."
        )
