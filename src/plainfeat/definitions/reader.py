"""Parses a feature definition from Python text, without `eval`. Only plainfeat's builders can be called."""

import ast
import keyword
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from plainfeat.definitions.builders.aggregates import Windowed
from plainfeat.definitions.builders.expressions import Feature, average, col, constant, highest, lowest, when
from plainfeat.definitions.builders.feature import as_node, timestamp
from plainfeat.definitions.builders.geometry import Line, great_circle, line
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Declaration, Events, Lookup, Versions, declaration_of
from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import TableSpec
from plainfeat.errors import PlainfeatError, did_you_mean

# The most characters in a definition's text. It is enough for a `look_up` table of 100,000 long labels.
LONGEST_TEXT = 20_000_000

_FUNCTIONS = (col, constant, when, highest, lowest, average, line, great_circle, timestamp)
_BUILDERS: dict[str, Any] = {builder.__name__: builder for builder in (*_FUNCTIONS, Events, Versions, Lookup, Column)}
_OPERATORS: dict[type[ast.AST], Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}
_NOT_BUILDER_METHODS = frozenset({"describe", "equals"})


def read_feature(text: str, tables: Iterable[Declaration] = (), main: Declaration | None = None) -> Feature:
    """Build a feature from Python text, such as the output of `repr(feature)`. The text is parsed, and never run.

    Parameters
    ----------
    text : str
        The definition. It names a table directly, or as `table("any name")`.
    tables : list of Events, Versions or Lookup, default ()
        The declarations that the text may name.
    main : Events or Versions, default None
        The default table, so that the text can say `count()` in place of `orders.count()`. With None, it is the only
        table that has a time column.

    Examples
    --------
    >>> orders = Events("orders", key="customer", time="ordered_at")
    >>> read_feature('next("1mo").sum("amount")', [orders]).describe()
    'Total amount of orders in the next month'
    """
    built = _Reader({table.spec.name: table for table in tables}, main).read(text)
    if not isinstance(built, Feature):
        advice = "End it with an aggregate, such as .count()." if isinstance(built, Windowed) else 'Use col("name").'
        raise PlainfeatError(f"{_shortened(text)} is not a feature. {advice}")
    return built


def read_declaration(text: str, tables: Iterable[Declaration] = ()) -> Declaration:
    """Parse Python text such as `pf.Events(...)`, and return the table declaration."""
    built = _Reader({table.spec.name: table for table in tables}).read(text)
    if not isinstance(built, Declaration) or repr(built) != repr(declaration_of(built.spec)):
        raise PlainfeatError(f"{_shortened(text)} does not declare a table.")
    return built


def short_name(table: TableSpec) -> str:
    """Return the text by which a definition refers to a declared table: its name, or `table("its name")`."""
    name = table.name
    usable = name.isidentifier() and name.isascii() and not keyword.iskeyword(name) and name != "pf"
    return name if usable else f"table({literal(name)})"


class _Reader:
    def __init__(self, tables: Mapping[str, Declaration], main: Declaration | None = None) -> None:
        self._tables, self._main = tables, main

    def read(self, text: str) -> object:
        if not isinstance(text, str) or len(text) > LONGEST_TEXT:
            raise PlainfeatError(f"A definition is text of at most {LONGEST_TEXT:,} characters.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(f"({text.strip()}\n)", mode="eval")
            return self._value(tree.body)
        except PlainfeatError as error:
            raise PlainfeatError(f"In {_shortened(text)}: {error}") from None
        except (SyntaxError, ValueError) as error:
            raise PlainfeatError(f"{_shortened(text)} can't be read: {error.args[0]}.") from None
        except (RecursionError, MemoryError):
            raise PlainfeatError(f"{_shortened(text)} is nested too deeply.") from None

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(None | bool() | int() | float() | str() as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.List(items) | ast.Tuple(items):
                return tuple(self._value(item) for item in items)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant | ast.Tuple) for key in keys):
                return {self._key(key): self._value(value) for key, value in zip(keys, values, strict=True) if key}
            case ast.Name(name):
                return self._table(name)
            case ast.Subscript(owner, ast.Constant(str(column))) if isinstance(lookup := self._value(owner), Lookup):
                return lookup.value(column)
            case ast.UnaryOp(symbol, operand) if type(symbol) in _OPERATORS:
                return self._apply(symbol, operand)
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]) if type(symbol) in _OPERATORS:
                return self._apply(symbol, left, right)
            case ast.Call(function, arguments, keywords) if all(named.arg for named in keywords):
                return self._call(function, arguments, keywords)
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare(_, [_, _, *_]):
                raise PlainfeatError("join conditions with &, | and ~, with brackets around each comparison.")
        raise PlainfeatError(f"{_shortened(ast.unparse(node))} is not part of the definition language.")

    def _key(self, node: ast.expr) -> object:
        key = self._value(node)
        if not all(isinstance(part, str) for part in (key if isinstance(key, tuple) else [key])):
            raise PlainfeatError("a mapping's keys are names in quotes.")
        return key

    def _apply(self, symbol: ast.AST, *operands: ast.expr) -> object:
        values = [self._value(operand) for operand in operands]
        if not any(isinstance(value, Feature) for value in values):
            # An operation on constants is not computed but becomes a formula, so 9 ** 9 ** 9 can't hang the parser.
            values[0] = constant(values[0])
        for value in values:
            as_node(value)  # refuses anything but a formula or a constant
        return _OPERATORS[type(symbol)](*values)

    def _table(self, name: str) -> Declaration:
        if name not in self._tables:
            hint = did_you_mean(name, self._tables) + " " if self._tables else ""
            raise PlainfeatError(f'there is no table "{name}". {hint}A column is written col("{name}").')
        return self._tables[name]

    def _call(self, function: ast.expr, arguments: list[ast.expr], keywords: list[ast.keyword]) -> object:
        name, builder = self._callable(function)
        positional = [self._value(argument) for argument in arguments]
        named = {str(argument.arg): self._value(argument.value) for argument in keywords}
        try:
            return builder(*positional, **named)
        except TypeError as error:
            raise PlainfeatError(f"{name}(...) got the wrong arguments: {str(error).split('() ')[-1]}.") from None

    def _callable(self, function: ast.expr) -> tuple[str, Callable[..., object]]:
        match function:
            case ast.Name(name) | ast.Attribute(ast.Name("pf"), name):
                choices = self._free_names()
            case ast.Attribute(receiver, name):
                choices = _methods(self._value(receiver))
            case _:
                raise PlainfeatError(f"{_shortened(ast.unparse(function))} can't be called.")
        if name not in choices:
            if name in _methods(Events("", "", "")) and isinstance(function, ast.Name):
                raise PlainfeatError(f"say which table {name}(...) is of, as in orders.{name}(...).")
            raise PlainfeatError(f"there is no {name}(...) here. {did_you_mean(name, choices)}")
        return name, choices[name]

    def _free_names(self) -> dict[str, Callable[..., object]]:
        timed = [table for table in self._tables.values() if isinstance(table, History) and not table.spec.rollup]
        return _methods(self._main or (timed[0] if len(timed) == 1 else None)) | _BUILDERS | {"table": self._table}


def _methods(receiver: object) -> dict[str, Callable[..., object]]:
    if not isinstance(receiver, Feature | Windowed | Lookup | Line):
        return {}
    names = (name for name in dir(type(receiver)) if not name.startswith("_") and name not in _NOT_BUILDER_METHODS)
    return {name: getattr(receiver, name) for name in names if callable(getattr(type(receiver), name))}


def _shortened(text: str) -> str:
    return f"`{text if len(text) <= 120 else text[:117] + '...'}`"
