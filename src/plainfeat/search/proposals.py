"""Gathers the candidates: from the patterns over every table, or from the user."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from plainfeat.definitions.columns import LABEL_KINDS, UNDECLARED, Kind
from plainfeat.definitions.nodes import Aggregate, Col, Described, LookupValue, Node, TableSpec, Trend, walk
from plainfeat.definitions.scopes import Scope, formula_behind, owner
from plainfeat.definitions.sentences import sentence
from plainfeat.models.bases import Indices
from plainfeat.models.question import future_parts
from plainfeat.search.candidates import MOST_WORDS, Candidate, users_candidate
from plainfeat.search.event_patterns import EventPatterns
from plainfeat.search.findings import ColumnFinding, LeftOut
from plainfeat.search.histories import profile_history
from plainfeat.search.problem import Problem
from plainfeat.search.profiles import Profile, is_excluded, sample_of
from plainfeat.search.row_columns import profile_rows
from plainfeat.search.row_patterns import raw_candidates, row_seeds
from plainfeat.search.steering import Steering


class Proposals:
    """`rows` are the development rows that the search works on."""

    def __init__(self, problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering) -> None:
        self._steering = steering
        own = [name for name in (problem.question.weight, steering.test) if isinstance(name, str)]
        self._profiles = profile_rows(problem, rows, tables, steering.exclude, own)
        self._at: Profile | None = None
        self._events: list[EventPatterns] = []
        self._histories = []
        if problem.time is not None and problem.at is not None and steering.candidates is None:
            sample = rows[sample_of(len(rows))]
            batch = problem.batch(sample)
            if problem.time not in steering.exclude:
                node = Col(problem.time, problem.columns.get(problem.time, UNDECLARED))
                self._at = Profile(None, problem.time, node, Kind.TIME, batch.at)
            for spec in tables:
                if spec.role != "lookup" and spec.name not in steering.exclude:
                    self._histories.append(profile_history(problem, spec, batch, problem.at[sample], steering.exclude))
            self._events = [EventPatterns(history, self._profiles) for history in self._histories]
        self.left_out = [
            LeftOut(name, reason)
            for name, node in (steering.candidates or {}).items()
            if (reason := self._refusal(node))
        ]

    def included(self) -> list[Candidate]:
        return [self._users(name, node) for name, node in self._steering.include.items()]

    def raw(self) -> list[Candidate]:
        return list(raw_candidates(self._profiles))

    def seeds(self) -> list[Candidate]:
        if self._steering.candidates is not None:
            refused = {finding.name for finding in self.left_out}
            return [self._users(name, node) for name, node in self._steering.candidates.items() if name not in refused]
        events = (candidate for patterns in self._events for candidate in patterns.seeds())
        return self._acceptable([*row_seeds(self._profiles, self._at), *events])

    def around(self, leader: Candidate, kept: Sequence[Candidate]) -> list[Candidate]:
        node, grown = leader.node, []
        if isinstance(node, Aggregate | Trend):
            aggregate = node.recent if isinstance(node, Trend) else node
            grown = [c for patterns in self._events if patterns.owns(aggregate) for c in patterns.around(node)]
        return self._acceptable(grown)

    def columns(self) -> list[ColumnFinding]:
        """Each stored column, with the reason if it is left out."""
        profiles = [*self._profiles, *(profile for history in self._histories for profile in history.profiles)]
        stored = {(p.table, p.name): p.finding() for p in profiles if isinstance(p.node, Col | LookupValue)}
        included = {node.name for node in self._steering.include.values() if isinstance(node, Col)}
        return [replace(f, left_out=None) if f.table is None and f.name in included else f for f in stored.values()]

    def _users(self, name: str, node: Node) -> Candidate:
        profile = self._profile_of(node.inner if isinstance(node, Described) else node)
        return Candidate(node, profile.kind in LABEL_KINDS, name=name) if profile else users_candidate(name, node)

    def _profile_of(self, node: Node) -> Profile | None:
        return next((profile for profile in self._profiles if profile.node == node), None)

    def _refusal(self, node: Node) -> str | None:
        if future_parts(node):
            return "comes after the prediction time"
        if any(is_excluded(table, name, self._steering.exclude) for table, name in columns_read(node)):
            return "excluded"
        profile = self._profile_of(node.inner if isinstance(node, Described) else node)
        return profile.left_out if profile else None

    def _acceptable(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those short enough to read, and that can't turn a monotone column's effect around."""
        held = self._steering.monotone
        return [
            candidate
            for candidate in candidates
            if (candidate.cost < 3 or len(sentence(candidate.node).split()) <= MOST_WORDS)
            and not (
                held
                and not self._steering.direction(candidate.node)
                and any(name in held for _, name in columns_read(candidate.node))
            )
        ]


def columns_read(node: Node | None, scope: Scope = None) -> Iterator[tuple[str | None, str]]:
    """The table, or None for the rows, and name of each column that the values come from, derived ones too."""
    for part in walk(node) if node is not None else ():
        if isinstance(part, Col | LookupValue):
            table, name = owner(part, scope)
            yield table.stored.name if table else None, name
            if behind := formula_behind(part, scope):
                yield from columns_read(*behind)
        elif isinstance(part, Aggregate):
            yield part.table.stored.name, str(part.table.time)
            yield from columns_read(part.where, part.table)
            yield from columns_read(part.argument, part.table)
