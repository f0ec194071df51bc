"""Prints a definition as the Python code that builds it, and hashes that code into a fingerprint."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256

from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import (
    NO_TIME,
    Aggregate,
    Call,
    Col,
    Described,
    Lit,
    LookupValue,
    Node,
    Rollup,
    TableSpec,
    Trend,
)
from plainfeat.definitions.rules import AGGREGATES, ARGUMENT_PARAMETERS, OPERATIONS
from plainfeat.definitions.windows import (
    Ahead,
    FirstEvents,
    Last,
    LastEvents,
    PreviousCalendar,
    SamePeriod,
    Window,
    cycles_of,
)

_TIME_ARGUMENTS = ("time", "since", "until", "time_unit", "period", "known")
_WRITTEN_AS_KEYWORDS = ("per", "of", "half_life")
_LINE_METHODS = {"line_direction": "direction", "line_length": "length", "angle_between": "angle_to"}


def fingerprint(node: Node) -> str:
    """Return a hash of a feature's definition. It ignores display labels and descriptions."""
    return sha256(Printer(wording=False).node(node).encode()).hexdigest()[:16]


def literal(value: object) -> str:
    """Return a constant as Python source text."""
    match value:
        case str():
            # Some Unicode code points (lone surrogates) can't be encoded as UTF-8, so they are written as backslash
            # escapes.
            return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
        case Duration():
            return literal(value.count if value.noun else str(value))
        case date():
            return f"pf.timestamp({literal(value.isoformat())})"
        case tuple() | list():
            return f"[{', '.join(literal(item) for item in value)}]"
    return repr(value)


@dataclass(frozen=True)
class Printer:
    """Prints feature definitions as Python code.

    - `short_names`: the text to print for some tables, such as a variable name. Any other table is printed as its whole
      declaration.
    - `wording`: whether to include display labels and the descriptions that the user wrote.
    """

    short_names: Mapping[TableSpec, str] = field(default_factory=dict)
    wording: bool = True

    def node(self, node: Node) -> str:
        match node:
            case Lit():
                return f"pf.constant({literal(node.value)})"
            case Col():
                return _call("col", literal(node.name), **self._facts(node.declared))
            case LookupValue():
                via = _columns(node.via) if node.via else None
                through = self.table(node.through) if node.through else None
                return _call(f"{self.table(node.table)}.value", literal(node.column), via=via, through=through)
            case Described():
                sentence = literal(node.sentence) if node.sentence and self.wording else None
                if sentence is None and node.unit is None:
                    return self.node(node.inner)
                unit = literal(node.unit) if node.unit else None
                return _call(f"{self._receiver(node.inner)}.described", sentence=sentence, unit=unit)
            case Trend():
                return f"{self.node(node.recent)}.{node.comparison}()"
            case Aggregate():
                return self._aggregate(node)
        return self._operation(node)

    def table(self, table: TableSpec) -> str:
        return self.short_names.get(table) or self.declaration(table)

    def declaration(self, table: TableSpec) -> str:
        if table.rollup:
            return self._rollup(table, table.rollup)
        implied = dict.fromkeys(table.clock_columns, table.clock)
        own = ((n, column) for n, column in table.columns if n not in table.inherited and column != implied.get(n))
        columns = {literal(name): _call("pf.Column", **self._facts(column)) for name, column in own}
        stated = (*_TIME_ARGUMENTS, "order", "observed_from", "observed_until", "zone")
        plain = {name: getattr(table, name) for name in stated}
        key, on, parent = table.key, table.on, table.parent
        time_via = None
        if parent and parent.is_lookup:
            time_via, parent = _columns(parent.columns), None
        if parent:
            key, on = parent.columns, parent.ids
        if parent and not parent.has_own_time:
            plain |= dict.fromkeys(("time", "time_unit", "period", "known", "zone"))
        return _call(
            f"pf.{table.role.capitalize()}",
            literal(table.name),
            key=_columns(key) if key else "None",
            on=_columns(on) if on != key else None,
            parent=self.table(parent.table) if parent else None,
            **{name: literal(None if v == NO_TIME else v) for name, v in plain.items() if v is not None},
            scheduled="True" if table.scheduled else None,
            time_via=time_via,
            label=literal(table.label) if table.label and self.wording else None,
            columns=_mapping({name: text for name, text in columns.items() if text != "pf.Column()"}),
            derived=self._formulas(table.derived),
            links=_mapping({_columns(link.columns, "()"): self.table(link.lookup) for link in table.links}),
        )

    def _rollup(self, table: TableSpec, rollup: Rollup) -> str:
        source = self._selection(rollup.source, rollup.where)
        columns = self._formulas(rollup.columns)
        return _call(f"{source}.rollup", literal(table.name), by=_columns(rollup.by), columns=columns)

    def _formulas(self, named: tuple[tuple[str, Node], ...]) -> str | None:
        return _mapping({literal(name): self.node(formula) for name, formula in named})

    def _facts(self, column: Column) -> dict[str, str]:
        return {name: literal(value) for name, value in column.stated().items() if self.wording or name != "label"}

    def _selection(self, table: TableSpec, where: Node | None) -> str:
        return self.table(table) + ("" if where is None else f".where({self.node(where)})")

    def _aggregate(self, node: Aggregate) -> str:
        arguments = []
        for parameter in AGGREGATES[node.function].parameters:
            argument = self._shown(node.argument) if node.argument else None
            value = argument if parameter in ARGUMENT_PARAMETERS else node.setting
            if value is not None and not (parameter == "unit" and node.table.time_unit):
                if isinstance(value, Col) and value == Col(value.name):
                    value = value.name
                text = self.node(value) if isinstance(value, Node) else literal(value)
                arguments.append(f"{parameter}={text}" if parameter in _WRITTEN_AS_KEYWORDS else text)
        source = self._selection(node.table, node.where) + _window(node.window)
        method = "current" if node.is_current else node.function
        usual = f".usual({len(cycles)})" if (cycles := cycles_of(node.window)) else ""
        return _call(f"{source}.{method}", *arguments) + usual + ".earlier()" * getattr(node.window, "back", 0)

    def _operation(self, node: Call) -> str:
        rule, (first, *rest) = OPERATIONS[node.operation], map(self._shown, node.arguments)
        if rule.symbol and not rest:
            return f"{rule.symbol}{self._receiver(first)}"
        if rule.symbol:
            # A constant on the left may need `pf.constant`, so that the printed code builds the same definition.
            # Otherwise Python would compute `1 + 2` as 3, and would turn `5 < x` into `x > 5`.
            needs_builder = isinstance(rest[0], Lit) or rule.takes == "value"
            left = self._receiver(first) if needs_builder else self._operand(first)
            # None is printed as `pf.constant(None)`, because running the code `== None` would build `is_null` instead.
            right = self.node(rest[0]) if rest[0] == Lit(None) else self._operand(rest[0])
            return f"{left} {rule.symbol} {right}"
        if node.operation in _LINE_METHODS:
            parts = [self._formula_argument(argument) for argument in (first, *rest)]
            points = [f"({x}, {y})" for x, y in zip(parts[::2], parts[1::2], strict=True)]
            line, *other = (f"pf.line({start}, {end})" for start, end in zip(points[::2], points[1::2], strict=True))
            return _call(f"{line}.{_LINE_METHODS[node.operation]}", *other)
        if rule.free:
            written = self._argument if node.operation == "when" else self._formula_argument
            return _call(f"pf.{rule.name}", self.node(first), *map(written, rest))
        if node.operation == "look_up" and isinstance(table := rest[0], Lit):
            return _call(f"{self._receiver(first)}.look_up", str(table.value), self._argument(rest[1]))
        if node.operation == "time_since":
            start, unit = self._formula_argument(rest[0]), self._argument(rest[1])
            return _call(f"{self._receiver(first)}.time_since", start, unit)
        arguments = ", ".join(map(self._argument, rest))
        return f"{self._receiver(first)}.{rule.name}({f'[{arguments}]' if rule.listed else arguments})"

    def _argument(self, node: Node) -> str:
        return literal(node.value) if isinstance(node, Lit) else self.node(node)

    def _formula_argument(self, node: Node) -> str:
        """Print an argument. A string is wrapped in `pf.constant`, so that it is not read as a column name."""
        return self.node(node) if isinstance(node, Lit) and isinstance(node.value, str) else self._argument(node)

    def _operand(self, node: Node) -> str:
        if isinstance(node, Lit):
            return f"({text})" if (text := literal(node.value)).startswith("-") else text
        return self._receiver(node)

    def _shown(self, node: Node) -> Node:
        """If `self.wording` is False, remove the wrappers around `node` that only add a description to it."""
        while isinstance(node, Described) and not self.wording and node.unit is None:
            node = node.inner
        return node

    def _receiver(self, node: Node) -> str:
        """Return a node's code in a form that a method call can follow: `a + b` becomes `(a + b)`."""
        node = self._shown(node)
        is_operator = isinstance(node, Call) and OPERATIONS[node.operation].symbol
        return f"({self.node(node)})" if is_operator else self.node(node)


def _window(window: Window) -> str:
    match window:
        case Last(length):
            return f".last({literal(length)})"
        case PreviousCalendar(period):
            return f".previous_calendar({literal(period)})"
        case LastEvents(count):
            return f".last_events({count})"
        case FirstEvents(count):
            return f".first_events({count})"
        case SamePeriod(length, ago, just_past=True):
            return _call(".same_period", literal(length), ago=literal(ago), just_past="True")
        case SamePeriod(length, ago, after=after):
            return _call(".same_period", literal(length), ago=literal(ago), after=literal(after) if after else None)
        case Ahead(length, after):
            return _call(".next", literal(length), after=literal(after) if after else None)
    return ""


def _call(function: str, *arguments: str, **keywords: str | None) -> str:
    stated = [f"{name}={text}" for name, text in keywords.items() if text is not None]
    return f"{function}({', '.join([*arguments, *stated])})"


def _mapping(items: dict[str, str]) -> str | None:
    return "{" + ", ".join(f"{key}: {value}" for key, value in items.items()) + "}" if items else None


def _columns(names: tuple[str, ...], brackets: str = "[]") -> str:
    text = ", ".join(map(literal, names))
    return text if len(names) == 1 else f"{brackets[0]}{text}{brackets[1]}"
