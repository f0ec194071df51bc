"""Gathers the candidates: from the user, and from every pattern over every table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from plainfeat.definitions.columns import TIME_KINDS, UNDECLARED, Kind
from plainfeat.definitions.nodes import Call, Col, LookupValue, Node, TableSpec, undescribed, walk
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import Profile, profile_rows, reads_excluded, why_leaking
from plainfeat.inference.findings import ColumnFinding
from plainfeat.inference.logs.histories import profile_history
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import sample_of
from plainfeat.models.bases import Indices, as_numbers
from plainfeat.models.question import future_parts
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, users_candidate
from plainfeat.search.learning import recipe_in
from plainfeat.search.patterns.events.two_sides import with_both_sides
from plainfeat.search.patterns.protocol import PatternInputs, all_patterns
from plainfeat.search.patterns.rows.calendar import Calendar, dates_as_numbers
from plainfeat.search.patterns.rows.columns import Columns, raw_candidates
from plainfeat.search.patterns.rows.families import numbered_series
from plainfeat.search.patterns.rows.texts import with_short_texts
from plainfeat.search.results.findings import LeftOut
from plainfeat.search.selection.pairs import Pair
from plainfeat.search.selection.pool import Proposer
from plainfeat.search.settings import SETTINGS
from plainfeat.search.steering import DIVISIONS, Steering


class UsersCandidates(Proposer):
    """Proposes only the features that the user gave. It also summarises each column, without the holdout rows."""

    def __init__(self, problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering) -> None:
        self._problem, self._steering, self._tables = problem, steering, tables
        self._sample = rows[sample_of(len(rows))]
        own = [*problem.question.own_columns, steering.test, *(spec.observed_until for spec in tables)]
        self._profiles = profile_rows(problem, rows, tables, steering.exclude, [n for n in own if isinstance(n, str)])
        self._by_node = {profile.node: profile for profile in self._profiles}
        refusals = {name: self._refusal(node) for name, node in (steering.candidates or {}).items()}
        self.left_out = [LeftOut(name, reason) for name, reason in refusals.items() if reason]

    def included(self) -> list[Candidate]:
        for name, node in self._steering.include.items():
            if name not in self._steering.monotone and self._could_break_monotone(node):
                raise PlainfeatError(
                    f'"{name}" reads a column that monotone names, and could turn its effect around. Give "{name}" a '
                    "direction of its own in place of the column's, or divide only what is never below 0, with .per()."
                )
        return [self.candidate(name, node) for name, node in self._steering.include.items()]

    def raw(self) -> list[Candidate]:
        return list(raw_candidates(self._profiles))

    def raw_for_trees(self) -> list[Candidate]:
        """Return the raw columns as candidates for boosted trees.

        Dates are added as numbers only if the problem has no prediction times. With prediction times, new rows will
        have later dates than all the training rows, and trees cannot extrapolate.
        """
        return [*self.raw(), *(dates_as_numbers(self._profiles) if self._problem.at is None else ())]

    def seeds(self) -> list[Candidate]:
        refused = {finding.name for finding in self.left_out}
        offered = self._steering.candidates or {}
        return [self.candidate(name, node) for name, node in offered.items() if name not in refused]

    def direction(self, candidate: Candidate) -> int:
        # A target encoding estimates the target, so its effect must rise with its value. A falling effect would be an
        # artefact of cross-fitting: a fold with high labels gets low encodings, because they come from the other folds.
        return 1 if candidate.is_target_encoding else self._steering.direction(candidate.node, candidate.name)

    def profiles(self) -> list[Profile]:
        return self._profiles

    def columns(self) -> list[ColumnFinding]:
        """Return a report entry for each column of the input tables, with the reason if the column is not used."""
        stored = {(p.table, p.name): p.finding() for p in self.profiles() if isinstance(p.node, Col | LookupValue)}
        included = {node.name for node in self._steering.include.values() if isinstance(node, Col)}
        return [replace(f, left_out=None) if f.table is None and f.name in included else f for f in stored.values()]

    def candidate(self, name: str, node: Node) -> Candidate:
        candidate, profile = users_candidate(name, node), self._profile_of(node)
        if profile:
            return replace(candidate, cost=costs.COLUMN, is_category=profile.is_label, order=profile.levels)
        recipe = recipe_in(node, self._problem, is_learned=name in self._steering.learned)
        return replace(candidate, recipe=recipe, is_category=candidate.is_category or name in self._steering.categories)

    def _profile_of(self, node: Node) -> Profile | None:
        return self._by_node.get(undescribed(node))

    def _refusal(self, node: Node) -> str | None:
        if future_parts(node):
            return "comes after the prediction time"
        if reads_excluded(node, self._steering.exclude):
            return "excluded"
        if self._steering.turns_down(node):
            return "turned down"
        if profile := self._profile_of(node):
            return profile.left_out
        return "could go against monotone" if self._could_break_monotone(node) else why_leaking(self._problem, node)

    def _could_break_monotone(self, node: Node) -> bool:
        """Return whether the feature `node` could break a monotone constraint on a column that it reads."""
        steering = self._steering
        if not (steering.monotone and steering.reads_monotone(node)):
            return False
        ratios = [part for part in walk(node) if isinstance(part, Call) and part.operation in DIVISIONS]
        divided = [ratio.arguments[0] for ratio in ratios if steering.reads_monotone(ratio.arguments[1])]
        numerators = self._problem.batch(self._sample).values(divided)
        return not steering.direction(node) or any((as_numbers(values) < 0).any() for values in numerators)


class Proposals(UsersCandidates):
    """Proposes candidates from every pattern that the tables and the kinds of their columns allow."""

    combines_pairs = True

    def __init__(self, problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering) -> None:
        super().__init__(problem, rows, tables, steering)
        self._profiles = with_short_texts(self._profiles) if steering.meaning else self._profiles
        batch, at = problem.batch(self._sample), None
        if problem.time is not None and problem.time not in steering.exclude:
            node = Col(problem.time, problem.columns.get(problem.time, UNDECLARED))
            if problem.has_own_clocks:
                self._profiles.append(Profile(None, problem.time, node, Kind.LEVEL, batch.values([node])[0]))
            at = None if problem.time_unit else Profile(None, problem.time, node, Kind.TIME, batch.at)
        logs = [spec for spec in tables if spec.role != "lookup" and spec.name not in steering.exclude]
        usable = (spec for spec in logs if spec.is_untimed or problem.time is not None)
        histories = [profile_history(problem, spec, batch, steering.exclude) for spec in usable]
        inputs = PatternInputs(problem, steering, self._profiles, at, histories, problem.outcomes[self._sample], batch)
        self._inputs = replace(inputs, histories=with_both_sides(inputs))
        self._patterns = all_patterns(self._inputs)

    def profiles(self) -> list[Profile]:
        return [*self._profiles, *(column.profile for each in self._inputs.histories for column in each.columns)]

    def seeds(self) -> list[Candidate]:
        """Return the candidates that the search starts from, with the easiest to read first.

        At most `most_seeds` are returned, plus one for each raw column. Variations of the best candidates are proposed
        later.
        """
        found = sorted(self.allowed(c for p in self._patterns for c in p.seeds()), key=lambda candidate: candidate.cost)
        return found[: SETTINGS.most_seeds + len(self._profiles)]

    def neighbours(self, leader: Candidate) -> list[Candidate]:
        return self.allowed(near for pattern in self._patterns for near in pattern.neighbours(leader))

    def plain_columns(self, *, with_calendar: bool = False) -> list[Candidate]:
        patterns = (Columns, Calendar) if with_calendar else (Columns,)
        return self.allowed(seed for pattern in patterns for seed in pattern(self._inputs).seeds())

    def for_pair(self, pair: Pair) -> list[Candidate]:
        # Don't combine two columns of one numbered series, such as month_1 to month_12: picking just those two would be
        # arbitrary.
        nodes = {part.node for part in pair.parts}
        if any(nodes <= {profile.node for profile in series} for series in numbered_series(self._inputs.columns)):
            return []
        return self.allowed(c for each in (pair, pair.swapped()) for p in self._patterns for c in p.for_pair(each))

    def groupings(self) -> list[Node]:
        keys = [name for spec in self._tables if spec.role == "lookup" for name in spec.on]
        own = (profile for profile in self._profiles if profile.table is None and len(profile.values))
        repeating = (p for p in own if p.kind in TIME_KINDS or p.kind is Kind.ENTITY_ID or p.name in keys)
        return [profile.node for profile in repeating]

    def allowed(self, candidates: Iterable[Candidate | None]) -> list[Candidate]:
        """Return the candidates that are short enough, have no leakage, and obey the user's constraints and bans."""
        found: dict[Node, Candidate] = {}
        for candidate in filter(None, candidates):
            # Several patterns may propose the same feature. Keep the version that is easiest to read (the lowest cost).
            found[candidate.node] = min(found.get(candidate.node, candidate), candidate, key=lambda each: each.cost)
        short = [c for c in found.values() if isinstance(c.node, Col) or len(c.sentence.split()) <= SETTINGS.most_words]
        sound = [c for c in short if not (self._could_break_monotone(c.node) or why_leaking(self._problem, c.node))]
        return [candidate for candidate in sound if not self._steering.turns_down(candidate.node)]
