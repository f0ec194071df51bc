"""A query's text: its names, its steps, its checks and their layout."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from sqlglot import exp

from plainfeat.backends.sql.dialects import Dialect, Sql
from plainfeat.errors import PlainfeatError, printable

if TYPE_CHECKING:
    from plainfeat.backends.sql.steps import Relation

_LONGEST_STEM = 40
_LINE_WIDTH = 110
_GUIDE = "Written by plainfeat. The result is the last SELECT, and each step before it adds columns to an earlier one."


class TooWideError(PlainfeatError):
    """A step would have `width` columns, which is more than the database allows."""

    def __init__(self, dialect: Dialect, width: int) -> None:
        super().__init__(
            f"This query needs {width:,} columns in one step, and {dialect.title} allows {dialect.most_columns:,}. "
            "Export fewer features at a time."
        )
        self.width = width


@dataclass(frozen=True)
class Item:
    """One column of a SELECT, under a comment."""

    sql: Sql
    name: str
    about: str | None = None


class Query:
    """`tables` are the names from outside, which no step may take."""

    def __init__(self, dialect: Dialect, tables: Iterable[str]) -> None:
        self.dialect = dialect
        self.relations: list[Relation] = []
        self.items: dict[str, Item] = {}
        self.used: set[str] = set()
        self._checks: dict[Sql, tuple[str, Sql | None]] = {}
        self._column_names: set[str] = set()
        self._step_names = {name.lower() for name in tables}
        self._steps: list[str] = []
        self._said: set[str | None] = set()

    def new_column(self, hint: str) -> str:
        return _new_name(hint, self._column_names)

    def refuse_if(self, condition: Sql | bool, message: str, if_used: Sql | None = None) -> None:
        """Have the database raise where `compute` would, and not give values. `if_used` is the column at stake."""
        if isinstance(condition, Sql):
            self._checks.setdefault(condition, (message, if_used))

    def add_step(self, hint: str, about: str | None, body: str) -> str:
        name = self.dialect.quoted(_new_name(hint, self._step_names))
        # A step with no comment goes on with the table of the step before, and stays close to it.
        gap = "\n" * bool(about and self._steps)
        self._steps.append(f"{gap}{comment(about)}{name} AS ({body.lstrip()})")
        return name

    def text(self, outputs: Sequence[Item], last: Relation) -> str:
        """The whole query. It leaves out any column that nothing came to use."""
        waiting = [item.sql for item in outputs] + [part for relation in self.relations for part in relation.needs()]
        while waiting:
            for name in names_in(waiting.pop()) - self.used:
                self.used.add(name)
                waiting += [self.items[name].sql] if name in self.items else []
        self._check_width(len(outputs))
        clauses = [f"FROM {last.written()}"]
        errors = [
            (condition, self.dialect.sql(self.dialect.error, message=message))
            for condition, (message, if_used) in self._checks.items()
            if if_used is None or if_used.name in self.used
        ]
        if errors:
            about = "Tables that would give wrong values stop the query."
            checks = self.add_step("checks", about, self.select([Item(self.dialect.case(errors, True), "passed")], []))
            clauses.append(f"WHERE (SELECT {self.dialect.quoted('passed')} FROM {checks})")
        return (
            comment(_GUIDE)
            + "WITH\n"
            + ",\n".join(self._steps)
            + "\n\n"
            + self.select(outputs, clauses, indent="")
            + "\n"
        )

    def _check_width(self, outputs: int) -> None:
        """A relation's last step has every used column that it sees."""
        if (most := self.dialect.most_columns) and max(outputs, len(self.used)) > most:
            width = max(outputs, *(sum(map(relation.sees, self.used)) for relation in self.relations))
            if width > most:
                raise TooWideError(self.dialect, width)

    def select(
        self, items: Sequence[Item | str], clauses: Sequence[str], indent: str = "  ", verb: str = "SELECT"
    ) -> str:
        if list(items) == ["*"]:
            return "\n".join(indent + line for line in (f"{verb} *", *clauses))
        if items[0] == "*":
            verb, items = f"{verb} *,", items[1:]
        lines = [indent + "  " + item if isinstance(item, str) else self._item(item, indent + "  ") for item in items]
        together = " ".join([verb, ", ".join(line.strip() for line in lines)])
        if indent and "\n" not in together and len(together) <= _LINE_WIDTH - _LONGEST_STEM // 2:
            return "\n".join(indent + line for line in (together, *clauses))
        return "\n".join([indent + verb, ",\n".join(lines), *(indent + clause for clause in clauses)])

    def write(self, sql: Sql, indent: str = "    ") -> str:
        """On one line if it fits. Lines after the first are indented."""
        flat = sql.sql(self.dialect.name)
        # A line break in a name or text must stay exactly as it is.
        if len(flat) + len(indent) <= _LINE_WIDTH or "\n" in flat:
            return flat
        if isinstance(sql, exp.Case) and not sql.this:
            inner = indent + "  "
            lines = [self._branch(branch, inner) for branch in sql.args["ifs"]]
            lines += [f"ELSE {self.write(default, inner)}"] if (default := sql.args.get("default")) else []
            return "CASE" + "".join(f"\n{inner}{line}" for line in lines) + f"\n{indent}END"
        if isinstance(sql, exp.And | exp.Add):
            word, parts = "AND" if isinstance(sql, exp.And) else "+", sql.flatten(unnest=False)
            return f"\n{indent}  {word} ".join(self.write(part, indent + "  ") for part in parts)
        if isinstance(sql, exp.Filter):
            inside = self.write(sql.expression.this, indent + "  ")
            return f"{self.write(sql.this, indent)}\n{indent}  FILTER (WHERE {inside})"
        if isinstance(sql, exp.Window) and sql.args["partition_by"] and (order := sql.args.get("order")):
            inner, groups = f"\n{indent}  ", ", ".join(map(self.write, sql.args["partition_by"]))
            keys = f",{inner}  ".join(key.sql(self.dialect.name) for key in order.expressions)
            return f"{self.write(sql.this)} OVER ({inner}PARTITION BY {groups}{inner}ORDER BY {keys}\n{indent})"
        return flat

    def _branch(self, branch: Sql, indent: str) -> str:
        when, then = (self.write(branch.args[part], indent) for part in ("this", "true"))
        gap = " " if len(indent + when + then) <= _LINE_WIDTH - 10 else f"\n{indent}"
        return f"WHEN {when}{gap}THEN {then}"

    def _item(self, item: Item, indent: str) -> str:
        sql, name = self.write(item.sql, indent), self.dialect.quoted(item.name)
        is_named = isinstance(item.sql, exp.Column) and item.sql.name == item.name
        # A step's comment is not repeated. The result's always are.
        about = None if item.about in self._said and self.items.get(item.name) is item else item.about
        self._said.add(about)
        return comment(about, indent) + indent + (sql if is_named else f"{sql} AS {name}")


def names_in(sql: Sql) -> set[str]:
    """The query's own columns that it reads. A stored column is written with its table."""
    return {part.name for part in sql.find_all(exp.Column) if not part.table}


def comment(text: str | None, indent: str = "") -> str:
    r"""Whole lines that stay a comment.

    >>> print(comment("a\nb ${x} \\"), end="")
    -- a\nb $ {x} \.
    """
    lines = [] if text is None else [printable(text).replace("${", "$ {")]
    # In Spark, a backslash carries a comment on to the next line.
    return textwrap.indent("".join(f"-- {line}{'.' * line.endswith(chr(92))}\n" for line in lines), indent)


def _new_name(hint: str, taken: set[str]) -> str:
    stem = re.sub("[^a-z0-9]+", "_", hint.lower())[:_LONGEST_STEM].strip("_") or "value"
    name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)
    taken.add(name)
    return name
