"""A query as a chain of named steps, each of which adds columns to the one before.

Every column has a name that no other in the query has. So an expression is written down in the earliest relation that
sees all it reads: once for each record or row if it can be, and for each pair of the two only if it must.
"""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

from sqlglot import exp

from plainfeat.backends.sql.dialects import Argument, Dialect, Sql, column
from plainfeat.errors import printable

# An expression of more parts than this gets a name before it is used twice.
_MOST_PARTS_REPEATED = 9
_LONGEST_STEM = 40
_LINE_WIDTH = 110
_GUIDE = "Written by plainfeat. The result is the last SELECT, and each step before it adds columns to an earlier one."


@dataclass(frozen=True)
class Item:
    """One column of a SELECT, under a comment."""

    sql: Sql
    name: str
    about: str | None = None


@dataclass(frozen=True)
class Join:
    relation: Relation
    # A condition, or the names that both sides have.
    on: Sql | Sequence[Sql]
    depth: int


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
        self._steps.append(f"{comment(about)}{name} AS (\n{body}\n)")
        return name

    def text(self, outputs: Sequence[Item], last: Relation) -> str:
        """The whole query. It leaves out any column that nothing came to use."""
        waiting = [item.sql for item in outputs] + [part for relation in self.relations for part in relation.needs()]
        while waiting:
            for name in names_in(waiting.pop()) - self.used:
                self.used.add(name)
                waiting += [self.items[name].sql] if name in self.items else []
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
            + ",\n\n".join(self._steps)
            + "\n\n"
            + self.select(outputs, clauses, indent="")
            + "\n"
        )

    def select(
        self, items: Sequence[Item | str], clauses: Sequence[str], indent: str = "  ", verb: str = "SELECT"
    ) -> str:
        if list(items) == ["*"]:
            return "\n".join(indent + line for line in (f"{verb} *", *clauses))
        lines = [indent + "  " + item if isinstance(item, str) else self._item(item, indent + "  ") for item in items]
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
        if isinstance(sql, exp.Window) and (order := sql.args.get("order")):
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


class Relation:
    """Rows that can be given more columns. It sees those of its `parents`, which have the same values here."""

    def __init__(self, query: Query, hint: str, about: str | None, parents: Sequence[Relation] = ()) -> None:
        self.query, self.dialect = query, query.dialect
        self.hint, self.about, self.parents = hint, about, parents
        self.joins: list[Join] = []
        # A column of depth n is added by the nth step. Those of depth 0 come with the source.
        self._depths: dict[str, int] = {}
        self._named: dict[tuple[str, bool], Sql] = {}
        self._written: str | None = None
        query.relations.append(self)

    def sql(self, phrase: str, /, **arguments: Argument) -> Sql:
        """A phrase of `Dialect.sql`. A long argument that it uses twice is given a name first."""
        for name in _repeated_in(phrase) & arguments.keys():
            if isinstance(argument := arguments[name], Sql):
                arguments[name] = self.brief(argument, name)
        return self.dialect.sql(phrase, **arguments)

    def brief(self, sql: Sql, hint: str, most_parts: int = _MOST_PARTS_REPEATED) -> Sql:
        """The expression if it is short, and else a name for it."""
        if isinstance(sql, exp.Subquery):
            return sql
        return self.name(sql, hint) if sum(1 for _ in sql.walk()) > most_parts else sql

    def name(self, sql: Sql, hint: str, about: str | None = None) -> Sql:
        """A column that holds the expression. It is worked out for every row, so it must be safe on all of them."""
        if isinstance(sql, exp.Column):
            return sql
        home = self if sql.find(exp.Window) else self.home_of(sql)
        return home.add(sql, hint, about, home.depth_of(sql) + 1)

    def add(self, sql: Sql, hint: str, about: str | None, depth: int) -> Sql:
        if (written := (sql.sql(self.dialect.name), depth == 0)) not in self._named:
            name = self.query.new_column(hint)
            self.query.items[name], self._depths[name] = Item(sql, name, about), depth
            self._named[written] = column(name)
        return self._named[written]

    def left_join(self, other: Relation, on: Sql | Sequence[Sql]) -> None:
        self.joins.append(Join(other, on, self.depth_of(on) if isinstance(on, Sql) else 0))

    def home_of(self, *parts: Sql) -> Relation:
        """The earliest relation that sees all that they read."""
        names = {name for part in parts for name in names_in(part)}
        parent = next((parent for parent in self.parents if all(map(parent.sees, names))), None)
        return self if parent is None else parent.home_of(*parts)

    def sees(self, name: str) -> bool:
        others = (*self.parents, *(join.relation for join in self.joins))
        return name in self._depths or any(other.sees(name) for other in others)

    def depth_of(self, sql: Sql) -> int:
        names = names_in(sql)
        own = [self._depths[name] for name in names if name in self._depths]
        return max([0, *own, *(join.depth for join in self.joins if any(map(join.relation.sees, names)))])

    def items_at(self, depth: int) -> list[Item]:
        names = (name for name, own in self._depths.items() if own == depth and name in self.query.used)
        return [self.query.items[name] for name in names]

    def reads(self) -> Iterator[Sql]:
        """Every expression that is worked out here."""
        yield from self.needs()
        yield from (self.query.items[name].sql for name in self._depths if name in self.query.used)

    def needs(self) -> Iterator[Sql]:
        """What it reads, whichever of its columns are used."""
        for join in self.joins:
            yield from [join.on] if isinstance(join.on, Sql) else join.on

    def source(self) -> tuple[list[str], Sql | None]:
        """What its first step selects from, line by line, and that step's condition."""
        return [self.parents[0].written()], None

    def written(self) -> str:
        """Add its steps to the query, and give the name of the last."""
        if self._written is None:
            sources, where = self.source()
            for depth in range(1, max([1, *self._depths.values(), *(join.depth + 1 for join in self.joins)]) + 1):
                sources += [self._join(join) for join in self.joins if join.depth == depth - 1]
                if (items := self.items_at(depth)) or where is not None or len(sources) > 1:
                    clauses = [f"FROM {sources[0]}", *sources[1:]]
                    clauses += [] if where is None else [f"WHERE {self.query.write(where)}"]
                    clauses += filter(None, [self.dialect.step_fence])
                    sources, where = [self.add_step(self.query.select(["*", *items], clauses))], None
            self._written = sources[0]
        return self._written

    def add_step(self, body: str) -> str:
        about, self.about = self.about, None
        return self.query.add_step(self.hint, about, body)

    def _join(self, join: Join) -> str:
        if isinstance(join.on, Sql):
            return f"LEFT JOIN {join.relation.written()} ON {self.query.write(join.on)}"
        return f"LEFT JOIN {join.relation.written()} USING ({', '.join(map(self.query.write, join.on))})"


class Stage(Relation):
    """Steps whose columns stay together, where a reader looks for them."""

    def name(self, sql: Sql, hint: str, about: str | None = None) -> Sql:
        return self.add(sql, hint, about, self.depth_of(sql) + 1)


class Filtered(Relation):
    def __init__(self, parent: Relation, condition: Sql, hint: str, about: str) -> None:
        super().__init__(parent.query, hint, about, [parent])
        self._condition = condition

    def needs(self) -> Iterator[Sql]:
        yield from (self._condition, *super().needs())

    def source(self) -> tuple[list[str], Sql | None]:
        return [self.parents[0].written()], self._condition


class Grouped(Relation):
    """A row for each value of `keys` in `members`."""

    def __init__(self, members: Relation, keys: Sequence[Sql], hint: str, about: str) -> None:
        super().__init__(members.query, hint, about)
        self.members, self.keys = members, list(keys)

    def total(self, aggregate: Sql, hint: str, about: str | None = None) -> Sql:
        return self.add(aggregate, hint, about, 0)

    def needs(self) -> Iterator[Sql]:
        yield from (*self.keys, *super().needs())

    def source(self) -> tuple[list[str], Sql | None]:
        keys = [self.query.write(key) for key in dict.fromkeys(self.keys)]
        clauses = [f"FROM {self.members.written()}", f"GROUP BY {', '.join(keys)}"]
        return [self.add_step(self.query.select([*keys, *self.items_at(0)], clauses))], None


class Listed(Relation):
    """Constants, in rows."""

    def __init__(
        self, query: Query, hint: str, about: str | None, rows: Sequence[Sequence[Sql]], names: Sequence[str]
    ) -> None:
        super().__init__(query, hint, about)
        self._rows, self._depths = rows, {query.new_column(name): 0 for name in names}
        self.columns = [column(name) for name in self._depths]

    def source(self) -> tuple[list[str], Sql | None]:
        rows = ",\n".join(f"    ({', '.join(map(self.query.write, row))})" for row in self._rows)
        names = ", ".join(map(self.query.write, self.columns))
        body = f"  SELECT * FROM (VALUES\n{rows}\n  ) AS {self.dialect.quoted('listed')} ({names})"
        return [self.add_step(body)], None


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


@cache
def _repeated_in(phrase: str) -> set[str]:
    return {word for word, uses in Counter(re.findall(r"\b[a-z][a-z0-9_]*\b", phrase)).items() if uses > 1}


def _new_name(hint: str, taken: set[str]) -> str:
    stem = re.sub("[^a-z0-9]+", "_", hint.lower())[:_LONGEST_STEM].strip("_") or "value"
    name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)
    taken.add(name)
    return name
