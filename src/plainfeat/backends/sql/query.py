"""Builds a SQL query as a chain of steps (common table expressions). Each adds columns to the previous step.

Every column name is unique in the whole query, so an expression can move to the earliest step that has its inputs. It
is then often computed before the event log is joined to the prediction rows, instead of once for every joined pair.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from plainfeat.backends.sql.dialects import Argument, Condition, Dialect, Sql, column
from plainfeat.errors import PlainfeatError, printable

# The maximum number of characters in a generated name, and in a line of SQL. The limits keep the SQL readable.
_LONGEST_NAME, _LINE_WIDTH = 40, 110
# If an expression has more syntax tree nodes than this, it becomes a named column instead of being repeated.
_MOST_NODES_REPEATED = 9
_HEADER = "Written by plainfeat. The result is the last SELECT, and each step before it adds columns to an earlier one."


class TooWideError(PlainfeatError):
    def __init__(self, dialect: Dialect, width: int) -> None:
        super().__init__(
            f"This query needs {width:,} columns in one step, and {dialect.title} allows {dialect.most_columns:,}. "
            "Export fewer features at a time."
        )


class Item(NamedTuple):
    """One column of a SELECT. `about` is the comment above it."""

    sql: Sql
    name: str
    about: str | None = None


class Query:
    """Collects the columns, steps (common table expressions) and data checks of a query, and writes its SQL.

    `tables` lists the user's table names. No step gets one of those names, because the step would hide the table.
    """

    def __init__(self, dialect: Dialect, tables: Iterable[str]) -> None:
        self.dialect = dialect
        self.relations: list[Relation] = []
        self.items: dict[str, Item] = {}
        self.used: set[str] = set()
        self._checks: dict[Sql, tuple[str, Sql | None]] = {}
        self._column_names: set[str] = set()
        self._step_names = {name.lower() for name in tables}
        self._steps: list[str] = []
        self._comments: set[str | None] = set()

    def new_column(self, hint: str) -> str:
        return _unique_name(hint, self._column_names)

    def refuse_if(self, condition: Condition, message: str, if_used: Sql | None = None) -> None:
        """Make the query fail if `condition` is true.

        If a column is given as `if_used`, the check is added only if the query uses that column.
        """
        if isinstance(condition, Sql):
            self._checks.setdefault(condition, (message, if_used))

    def add_step(self, hint: str, about: str | None, body: str) -> str:
        """Add a common table expression, and return its quoted name, based on `hint`. `about` is its SQL comment."""
        name = self.dialect.quoted(_unique_name(hint, self._step_names))
        # A step with no SQL comment belongs with the previous step, so no blank line is put between them.
        gap = "\n" if about and self._steps else ""
        self._steps.append(f"{gap}{comment(about)}{name} AS ({body.lstrip()})")
        return name

    def text(self, outputs: Sequence[Item], last: Relation) -> str:
        """Return the query that selects `outputs` from `last`. Columns that nothing needs are left out."""
        waiting = [item.sql for item in outputs] + [part for relation in self.relations for part in relation.needs()]
        while waiting:
            for name in names_in(waiting.pop()) - self.used:
                self.used.add(name)
                if name in self.items:
                    waiting.append(self.items[name].sql)
        if (most := self.dialect.most_columns) and max(len(outputs), len(self.used)) > most:
            width = max(len(outputs), *(sum(map(relation.has, self.used)) for relation in self.relations))
            if width > most:
                raise TooWideError(self.dialect, width)
        clauses = [f"FROM {last.write_steps()}"]
        errors = [
            (condition, self.dialect.sql(self.dialect.error, message=message))
            for condition, (message, if_used) in self._checks.items()
            if if_used is None or if_used.name in self.used
        ]
        if errors:
            about = "Tables that would give wrong values stop the query."
            checks = self.add_step("checks", about, self.select([Item(self.dialect.case(errors, True), "passed")], []))
            clauses.append(f"WHERE (SELECT {self.dialect.quoted('passed')} FROM {checks})")
        steps = ",\n".join(self._steps)
        return f"{comment(_HEADER)}WITH\n{steps}\n\n{self.select(outputs, clauses, indent='')}\n"

    def select(self, items: Sequence[Item], clauses: Sequence[str], indent: str = "  ", verb: str = "SELECT") -> str:
        """Return the text of a SELECT, with one column per line unless the SELECT is indented and short."""
        lines = [self._write_item(item, indent + "  ") for item in items]
        together = " ".join([verb, ", ".join(line.strip() for line in lines)]).rstrip(", ")
        if indent and "\n" not in together and len(together) <= _LINE_WIDTH - _LONGEST_NAME // 2:
            return "\n".join(indent + line for line in (together, *clauses))
        return "\n".join([indent + verb, ",\n".join(lines), *(indent + clause for clause in clauses)])

    def write(self, sql: Sql, indent: str = "    ") -> str:
        """Return the text of an expression. A long one is broken into lines, and all but the first are indented."""
        flat, inner = sql.sql(self.dialect.name), indent + "  "
        # A line break in `flat` can only be inside a quoted name or a string. Adding indentation would change that
        # text.
        if len(flat) + len(indent) <= _LINE_WIDTH or "\n" in flat:
            return flat
        if isinstance(sql, exp.Case) and not sql.this:
            lines = [self._write_branch(branch, inner) for branch in sql.args["ifs"]]
            if default := sql.args.get("default"):
                lines.append(f"ELSE {self.write(default, inner)}")
            return "CASE" + "".join(f"\n{inner}{line}" for line in lines) + f"\n{indent}END"
        if isinstance(sql, exp.And | exp.Add):
            word = "AND" if isinstance(sql, exp.And) else "+"
            return f"\n{inner}{word} ".join(self.write(part, inner) for part in sql.flatten(unnest=False))
        if isinstance(sql, exp.Filter):
            return f"{self.write(sql.this, indent)}\n{inner}FILTER (WHERE {self.write(sql.expression.this, inner)})"
        if isinstance(sql, exp.Window) and sql.args["partition_by"] and (order := sql.args.get("order")):
            groups = ", ".join(map(self.write, sql.args["partition_by"]))
            keys = f",\n{inner}  ".join(key.sql(self.dialect.name) for key in order.expressions)
            return f"{self.write(sql.this)} OVER (\n{inner}PARTITION BY {groups}\n{inner}ORDER BY {keys}\n{indent})"
        return flat

    def _write_branch(self, branch: Sql, indent: str) -> str:
        when, then = (self.write(branch.args[part], indent) for part in ("this", "true"))
        gap = " " if len(f"{indent}WHEN {when} THEN {then}") <= _LINE_WIDTH else f"\n{indent}"
        return f"WHEN {when}{gap}THEN {then}"

    def _write_item(self, item: Item, indent: str) -> str:
        sql, name = self.write(item.sql, indent), self.dialect.quoted(item.name)
        needs_alias = not (isinstance(item.sql, exp.Column) and item.sql.name == item.name)
        # A SQL comment is written only once, except that every column of the final SELECT keeps its comment.
        about = None if item.about in self._comments and self.items.get(item.name) is item else item.about
        self._comments.add(about)
        return comment(about, indent) + indent + (f"{sql} AS {name}" if needs_alias else sql)


class _LeftJoin(NamedTuple):
    """A LEFT JOIN that comes after `depth` steps (CTEs). `on` is the ON condition or the USING columns."""

    relation: Relation
    on: Sql | Sequence[Sql]
    depth: int


class Relation:
    """An intermediate table in a SQL query, to which computed columns can be added.

    It has all the columns of its `parents`, and only the rows that meet the condition `where`. It is written as one or
    more common table expressions, which are named after `hint`. `about` is their SQL comment.
    """

    def __init__(
        self, query: Query, hint: str, about: str | None, parents: Sequence[Relation] = (), where: Condition = True
    ) -> None:
        self.query, self.dialect = query, query.dialect
        self.hint, self.about, self.parents = hint, about, parents
        self._where = where
        self._joins: list[_LeftJoin] = []
        # For each column, which step (common table expression) adds it: 1 for the first step, or 0 for the source
        # table.
        self._depths: dict[str, int] = {}
        self._columns: dict[tuple[str, bool], Sql] = {}
        self._last_step: str | None = None
        query.relations.append(self)

    def sql(self, template: str, /, **arguments: Argument) -> Sql:
        """Fill the SQL `template` with `arguments`. A long argument that is used twice becomes a named column."""
        for name, argument in arguments.items():
            if isinstance(argument, Sql) and len(re.findall(rf"\b{name}\b", template)) > 1:
                arguments[name] = self.name_if_long(argument, name)
        return self.dialect.sql(template, **arguments)

    def name_if_long(self, sql: Sql, hint: str, most_nodes: int = _MOST_NODES_REPEATED) -> Sql:
        """Return `sql` unchanged if it is short. Otherwise add it as a named column, and return that column."""
        is_short = isinstance(sql, exp.Subquery) or sum(1 for _ in sql.walk()) <= most_nodes
        return sql if is_short else self.name(sql, hint)

    def name(self, sql: Sql, hint: str, about: str | None = None) -> Sql:
        """Add the expression `sql` to the query as a named column, and return that column.

        The column is computed for every row, even if it is later used only inside a CASE. So the expression must not
        raise an error for any row.
        """
        if isinstance(sql, exp.Column):
            return sql
        owner = self if sql.find(exp.Window) else self.earliest_with(sql)
        return owner.add(sql, hint, about, owner.depth_of(sql) + 1)

    def add(self, sql: Sql, hint: str, about: str | None = None, depth: int = 0) -> Sql:
        """Add the expression `sql` as a column, unless it was already added, and return that column.

        `depth` says which step (common table expression) computes it: 1 for the first step, or 0 for the source table.
        """
        if (key := (sql.sql(self.dialect.name), depth == 0)) not in self._columns:
            name = self.query.new_column(hint)
            self.query.items[name], self._depths[name] = Item(sql, name, about), depth
            self._columns[key] = column(name)
        return self._columns[key]

    def left_join(self, other: Relation, on: Sql | Sequence[Sql]) -> None:
        self._joins.append(_LeftJoin(other, on, self.depth_of(on) if isinstance(on, Sql) else 0))

    def earliest_with(self, *expressions: Sql) -> Relation:
        """Return the earliest relation (this one or an ancestor) that has all the inputs of `expressions`."""
        names = {name for sql in expressions for name in names_in(sql)}
        parent = next((parent for parent in self.parents if all(map(parent.has, names))), None)
        return self if parent is None else parent.earliest_with(*expressions)

    def has(self, name: str) -> bool:
        others = (*self.parents, *(join.relation for join in self._joins))
        return name in self._depths or any(other.has(name) for other in others)

    def depth_of(self, sql: Sql) -> int:
        """Return how many steps (common table expressions) must run before `sql` can be computed here."""
        names = names_in(sql)
        own = [self._depths[name] for name in names if name in self._depths]
        return max([0, *own, *(join.depth for join in self._joins if any(map(join.relation.has, names)))])

    def used_items(self, depth: int | None = None) -> list[Item]:
        """Return this relation's columns that the final query uses.

        If `depth` is given, return only those that are added in the step (common table expression) with that number.
        """
        names = (name for name, own in self._depths.items() if depth in (own, None) and name in self.query.used)
        return [self.query.items[name] for name in names]

    def needs(self) -> Iterator[Sql]:
        """Yield the expressions that decide which rows the relation has, such as its filter and join conditions."""
        if isinstance(self._where, Sql):
            yield self._where
        for join in self._joins:
            yield from [join.on] if isinstance(join.on, Sql) else join.on

    def source(self) -> list[str]:
        """Return the SQL that follows FROM in this relation's first SELECT: a table name, then any JOIN clauses."""
        return [self.parents[0].write_steps()]

    def write_steps(self) -> str:
        """Add this relation's common table expressions to the query, only once. Return the name of the last one."""
        if self._last_step is None:
            table, *joins = self.source()
            where = [f"WHERE {self.query.write(self._where)}"] if isinstance(self._where, Sql) else []
            for depth in range(max([1, *self._depths.values(), *(join.depth + 1 for join in self._joins)])):
                joins += [self._write_join(join) for join in self._joins if join.depth == depth]
                if (items := self.used_items(depth + 1)) or joins or where:
                    clauses = [f"FROM {table}", *joins, *where, *filter(None, [self.dialect.optimisation_fence])]
                    table, joins, where = self.add_step(self.query.select(items, clauses, verb="SELECT *,")), [], []
            self._last_step = table
        return self._last_step

    def add_step(self, body: str) -> str:
        about, self.about = self.about, None
        return self.query.add_step(self.hint, about, body)

    def _write_join(self, join: _LeftJoin) -> str:
        if isinstance(join.on, Sql):
            return f"LEFT JOIN {join.relation.write_steps()} ON {self.query.write(join.on)}"
        return f"LEFT JOIN {join.relation.write_steps()} USING ({', '.join(map(self.query.write, join.on))})"


class Stage(Relation):
    """A relation that computes its named columns itself, so that they appear together in the SQL text.

    An ordinary `Relation` instead moves each column to the earliest part of the query that has the column's inputs.
    """

    def name(self, sql: Sql, hint: str, about: str | None = None) -> Sql:
        return self.add(sql, hint, about, self.depth_of(sql) + 1)


class GroupBy(Relation):
    """A GROUP BY over the relation `members`. Its first SELECT has the aggregates, and later ones can use them."""

    def __init__(self, members: Relation, keys: Sequence[Sql], hint: str, about: str) -> None:
        super().__init__(members.query, hint, about)
        self.members, self.keys = members, list(keys)

    def needs(self) -> Iterator[Sql]:
        yield from (*self.keys, *super().needs())

    def source(self) -> list[str]:
        keys = [Item(key, key.name) for key in dict.fromkeys(self.keys)]
        names = ", ".join(self.query.write(key.sql) for key in keys)
        clauses = [f"FROM {self.members.write_steps()}", f"GROUP BY {names}"]
        return [self.add_step(self.query.select([*keys, *self.used_items(0)], clauses))]


class Constants(Relation):
    """A table whose `rows` are listed in the query, in a VALUES clause."""

    def __init__(
        self, query: Query, hint: str, about: str | None, rows: Iterable[Iterable[Argument]], names: Sequence[str]
    ) -> None:
        super().__init__(query, hint, about)
        self._rows = [[query.write(self.dialect.expression(cell)) for cell in row] for row in rows]
        self._depths = {query.new_column(name): 0 for name in names}
        self.columns = [column(name) for name in self._depths]

    def source(self) -> list[str]:
        rows = ",\n".join(f"    ({', '.join(row)})" for row in self._rows)
        names = ", ".join(map(self.query.write, self.columns))
        return [self.add_step(f"SELECT * FROM (VALUES\n{rows}\n  ) AS {self.dialect.quoted('listed')} ({names})")]


def names_in(sql: Sql) -> set[str]:
    """Return the intermediate columns that `sql` reads. Unlike the user's columns, they have no table prefix."""
    return {part.name for part in sql.find_all(exp.Column) if not part.table}


def comment(text: str | None, indent: str = "") -> str:
    r"""Return the text as one line of SQL comment, escaped so that no part of it can run as SQL.

    >>> print(comment("a\nb ${x} \\"), end="")
    -- a\nb $ {x} \.
    """
    if text is None:
        return ""
    line = printable(text).replace("${", "$ {")
    # In Spark, a final backslash would continue the comment on the next line, so a full stop is added.
    return f"{indent}-- {line}.\n" if line.endswith("\\") else f"{indent}-- {line}\n"


def _unique_name(hint: str, taken: set[str]) -> str:
    """Return a name like `hint` that is not in `taken`, and add it to `taken`."""
    stem = re.sub("[^a-z0-9]+", "_", hint.lower())[:_LONGEST_NAME].strip("_") or "value"
    name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)
    taken.add(name)
    return name
