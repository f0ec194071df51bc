"""A query as a chain of named steps, each of which adds columns to the one before.

Every column has a name that no other in the query has. So an expression is written down in the earliest relation that
sees all it reads: once for each record or row if it can be, and for each pair of the two only if it must.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from sqlglot import exp

from plainfeat.backends.sql.dialects import Argument, Sql, column
from plainfeat.backends.sql.query import Item, Query, names_in

# An expression of more parts than this gets a name before it is used twice.
_MOST_PARTS_REPEATED = 9


@dataclass(frozen=True)
class Join:
    relation: Relation
    # A condition, or the names that both sides have.
    on: Sql | Sequence[Sql]
    depth: int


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


@cache
def _repeated_in(phrase: str) -> set[str]:
    return {word for word, uses in Counter(re.findall(r"\b[a-z][a-z0-9_]*\b", phrase)).items() if uses > 1}
