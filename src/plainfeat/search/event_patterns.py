"""The sentence patterns over a table of events: a coarse grid to start from, and the neighbours of a good candidate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from plainfeat.definitions.columns import ADDITIVE_KINDS, Kind
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.expressions import Feature
from plainfeat.definitions.nodes import Aggregate, Col, Node, Rollup, TableSpec, Trend, columns_in
from plainfeat.definitions.sentences import phrase, plural_phrase
from plainfeat.definitions.windows import CALENDAR_PERIODS, AllHistory, Last, LastEvents, PreviousCalendar, Window
from plainfeat.definitions.words import identified, records_noun
from plainfeat.search.candidates import Candidate
from plainfeat.search.histories import History
from plainfeat.search.lexicon import CIRCULAR_WORDS
from plainfeat.search.pace import window_seconds
from plainfeat.search.profiles import Profile

EVERYTHING = AllHistory()
_EVENT_COUNTS = (3, 5, 10, 20)
_MOST_FILTERS = 12
# A decayed total has all but forgotten what lies this many half-lives back, so the log must reach that far.
HALF_LIVES_SEEN = 2
_COUNTING = ("count", "active_days", "n_unique", "sum")
_DECAYED = {"count": "decayed_count", "sum": "decayed_sum", "mean": "decayed_mean"}
_UNDECAYED = {decayed: plain for plain, decayed in _DECAYED.items()}


class EventPatterns:
    def __init__(self, history: History, rows: Sequence[Profile]) -> None:
        self._history, self._spec, self._pace = history, history.spec, history.pace
        self._rows = {profile.name: profile for profile in rows if profile.table is None and not profile.left_out}
        self._rolled = self._rollup()
        self._narrowed = list(self._same_value_tables())

    def owns(self, node: Aggregate) -> bool:
        return node.table in (self._spec, self._rolled, *self._narrowed)

    def seeds(self) -> Iterator[Candidate]:
        patterns = self._of_versions() if self._spec.role == "versions" else self._of_events()
        yield from (candidate for candidate in patterns if self._is_sound(candidate.node))

    def around(self, node: Aggregate | Trend) -> Iterator[Candidate]:
        """The same measurement over other windows, summarised in other ways, filtered, or against its own past."""
        if self._spec.role == "versions":
            return
        if isinstance(node, Trend):
            grown: list[Node] = [replace(node, recent=replace(node.recent, window=w)) for w in self._pace.windows]
        else:
            if node.function in _UNDECAYED:
                node = replace(node, function=_UNDECAYED[node.function], setting=None, window=self._pace.middle)
            grown = [
                *self._other_windows(node),
                *self._other_summaries(node),
                *self._trends(node),
                *self._filtered(node),
            ]
        yield from (Candidate(node, self._is_category(node)) for node in grown if self._is_sound(node))

    def _aggregate(
        self, function: str, window: Window, argument: Node | None = None, where: Node | None = None
    ) -> Aggregate:
        setting = self._pace.elapsed_unit if function.startswith("time_") or function.endswith("_gap") else None
        return Aggregate(function, self._spec, window, where, argument, setting)

    def _of_versions(self) -> Iterator[Candidate]:
        yield Candidate(self._aggregate("time_in_current", EVERYTHING))
        yield Candidate(self._aggregate("time_since_first", EVERYTHING))
        yield from (Candidate(self._aggregate("changes", window)) for window in self._pace.spread)
        for profile in self._history.usable:
            if profile.is_quantity or profile.kind in (Kind.CATEGORY, Kind.ORDERED, Kind.FLAG):
                yield Candidate(self._aggregate("latest", EVERYTHING, profile.node), not profile.is_quantity)
                yield Candidate(self._aggregate("time_in_current", EVERYTHING, profile.node))
                yield from self._against_own_past(profile)

    def _of_events(self) -> Iterator[Candidate]:
        nodes = [*self._activity(), *self._by_condition(), *self._of_rollup(), *self._of_same_value()]
        for profile in self._history.usable:
            nodes += self._of_column(profile)
            yield from self._against_own_past(profile)
        yield from (Candidate(node, self._is_category(node)) for node in nodes)

    def _activity(self) -> Iterator[Aggregate]:
        for window in (*self._pace.windows, EVERYTHING):
            yield self._aggregate("count", window)
            yield self._aggregate("active_days", window)
        yield from (self._aggregate(name, EVERYTHING) for name in ("time_since_latest", "time_since_first", "mean_gap"))
        if self._spec.observed_from is not None:
            for window in (*self._pace.spread, EVERYTHING):
                yield replace(self._aggregate("rate", window), setting=self._rate_period())

    def _by_condition(self) -> Iterator[Aggregate]:
        for condition in self._history.conditions:
            for window in self._pace.spread:
                yield self._aggregate("share", window, condition)
                yield self._aggregate("count", window, where=condition)
            yield self._aggregate("time_since_latest", EVERYTHING, where=condition)

    def _of_column(self, profile: Profile) -> Iterator[Aggregate]:
        node = profile.node
        if node in self._history.steady and (
            profile.is_quantity or profile.kind in (Kind.CATEGORY, Kind.ORDERED, Kind.FLAG)
        ):
            yield self._aggregate("latest", EVERYTHING, node)
        if profile.is_quantity and not profile.words & CIRCULAR_WORDS and profile.kind is not Kind.COORDINATE:
            yield from (self._aggregate("mean", window, node) for window in self._pace.spread or [EVERYTHING])
            if profile.kind in ADDITIVE_KINDS:
                yield from (self._aggregate("sum", window, node) for window in self._pace.spread)
        elif (
            profile.kind in (Kind.ENTITY_ID, Kind.CATEGORY)
            and profile.distinct > 3
            and profile is not self._history.rollup_by
        ):
            yield from (self._aggregate("n_unique", window, node) for window in self._pace.spread[1:])

    def _against_own_past(self, profile: Profile) -> Iterator[Candidate]:
        own = self._rows.get(profile.name) if isinstance(profile.node, Col) else None
        if own is None or own.is_quantity != profile.is_quantity:
            return
        if own.is_quantity and profile.kind in ADDITIVE_KINDS | {Kind.LEVEL} and self._spec.role == "events":
            for window in (*self._pace.spread[1:], EVERYTHING):
                usual = Feature(self._aggregate("mean", window, profile.node))
                is_positive = (profile.numbers > 0).mean() > 0.98 and (
                    profile.kind is not Kind.LEVEL or "price" in profile.words
                )
                yield Candidate(
                    (own.feature.relative_to(usual) if is_positive else own.feature - usual).node, oddness=-0.5
                )
        elif not own.is_quantity and own.values.dtype == profile.values.dtype and profile.node in self._history.steady:
            if own.kind in (Kind.CATEGORY, Kind.ENTITY_ID):
                same = own.feature == Feature(self._aggregate("latest", EVERYTHING, profile.node))
                yield Candidate(
                    same.described(
                        f"Whether {identified(own.name)} is the same as last time in {records_noun(self._spec)}"
                    ).node,
                    oddness=2,
                )

    def _rollup(self) -> TableSpec | None:
        """Invoice lines as invoices."""
        spec, by = self._spec, self._history.rollup_by
        if by is None or spec.role != "events":
            return None
        totals = {
            f"total {phrase(profile.node, spec)}": Aggregate("sum", spec, EVERYTHING, None, profile.node)
            for profile in self._history.usable
            if profile.kind in ADDITIVE_KINDS and profile.is_quantity
        }
        totals[f"number of {records_noun(spec)}"] = Aggregate("count", spec, EVERYTHING)
        rollup = Rollup(spec, None, (by.name,), tuple(sorted(totals.items())))
        name = plural_phrase(by.node, spec)
        name = f"whole {name}" if name == spec.name else name
        return TableSpec(
            "events",
            name,
            spec.key,
            spec.on,
            spec.time,
            observed_from=spec.observed_from,
            zone=spec.zone,
            rollup=rollup,
        )

    def _of_rollup(self) -> Iterator[Aggregate]:
        if self._rolled and self._rolled.rollup:
            nodes = [self._aggregate("count", window) for window in (*self._pace.windows, EVERYTHING)]
            nodes.append(self._aggregate("mean_gap", EVERYTHING))
            for name, _ in self._rolled.rollup.columns:
                nodes += [self._aggregate(function, EVERYTHING, Col(name)) for function in ("mean", "latest")]
            yield from (replace(node, table=self._rolled) for node in nodes)

    def _same_value_tables(self) -> Iterator[TableSpec]:
        """The entity's records that also share a label with the row: this card's payments to this merchant."""
        spec = self._spec
        for profile in self._history.usable:
            own = (
                self._rows.get(profile.name)
                if isinstance(profile.node, Col) and profile.name not in dict(spec.derived)
                else None
            )
            is_label = profile.kind in (Kind.ENTITY_ID, Kind.CATEGORY) and not spec.column(profile.name).known
            if (
                own
                and is_label
                and own.values.dtype == profile.values.dtype
                and spec.role == "events"
                and not spec.rollup
            ):
                shared = own.values.drop_nulls().is_in(profile.values.unique().implode()).mean()
                if isinstance(shared, float) and shared > 0.5 and profile.node not in self._history.marks_the_moment:
                    label = f"{records_noun(spec)} with the same {identified(profile.name)}"
                    yield replace(spec, key=(*spec.key, profile.name), on=(*spec.on, own.name), label=label)

    def _of_same_value(self) -> Iterator[Aggregate]:
        for table in self._narrowed:
            yield from (replace(self._aggregate("count", window), table=table) for window in self._pace.spread[1:])

    def _other_windows(self, node: Aggregate) -> Iterator[Aggregate]:
        if node.function.startswith("time_") or node.function == "latest":
            return
        yield from (replace(node, window=window) for window in (*self._pace.windows, EVERYTHING))
        if node.function in ("mean", "share", "median", "max", "min", "mean_gap") and not self._has_ties(node):
            yield from (replace(node, window=LastEvents(count)) for count in _EVENT_COUNTS)
        if node.function in _DECAYED:
            for window in self._pace.windows:
                half_life = window.length if isinstance(window, Last) else CALENDAR_PERIODS[window.period]
                yield replace(node, function=_DECAYED[node.function], window=EVERYTHING, setting=half_life)

    def _other_summaries(self, node: Aggregate) -> Iterator[Aggregate]:
        profile = self._history.profile_of(node.argument)
        window = self._pace.middle if node.function == "latest" else node.window
        if node.function in ("sum", "mean", "median", "latest", "max", "min") and profile and profile.is_quantity:
            if not profile.words & CIRCULAR_WORDS and profile.kind is not Kind.COORDINATE:
                functions = ["mean", "median", "max", "min", "std"] + ["sum"] * (profile.kind in ADDITIVE_KINDS)
                yield from (replace(node, function=function, window=window) for function in functions)
                yield from (replace(node, function="mean", window=window, table=table) for table in self._narrowed)
        elif node.function == "share":
            yield replace(node, function="count", where=node.argument, argument=None)
            if not self._has_ties(node):
                yield replace(node, function="streak", window=EVERYTHING)
        elif node.function == "count":
            yield replace(node, function="active_days")
            yield replace(node, function="time_since_latest", window=EVERYTHING, setting=self._pace.elapsed_unit)
            if node.where is not None:
                yield replace(node, function="share", where=None, argument=node.where)

    def _trends(self, node: Aggregate) -> Iterator[Node]:
        if node.function in ("count", "sum", "mean", "active_days") and isinstance(
            node.window, Last | PreviousCalendar
        ):
            yield Trend("change_from_earlier", node)
            if node.function != "mean":
                yield Trend("ratio_to_earlier", node)

    def _filtered(self, node: Aggregate) -> Iterator[Aggregate]:
        if node.where is None and node.function in ("count", "sum", "mean", "active_days") and node.table == self._spec:
            read = set() if node.argument is None else set(columns_in(node.argument))
            unrelated = [condition for condition in self._history.conditions if not read & set(columns_in(condition))]
            yield from (replace(node, where=condition) for condition in unrelated[:_MOST_FILTERS])

    def _has_ties(self, node: Aggregate) -> bool:
        return self._history.has_ties and node.table != self._rolled

    def _rate_period(self) -> Duration:
        middle = window_seconds(self._pace.middle)
        return Duration.parse("1y" if middle > 400 * DAY_SECONDS else "7d" if middle > 7 * DAY_SECONDS else "1d")

    def _is_category(self, node: Node) -> bool:
        profile = (
            self._history.profile_of(node.argument)
            if isinstance(node, Aggregate) and node.function == "latest"
            else None
        )
        return profile is not None and not profile.is_quantity

    def _is_sound(self, node: Node) -> bool:
        """Whether the value means the same early and late in the log."""
        pace = self._pace
        if isinstance(node, Trend):
            return self._is_sound(node.recent) and 2 * window_seconds(node.recent.window) <= pace.history_seconds
        if not isinstance(node, Aggregate):
            return True
        if node.function == "active_days" and 0 < window_seconds(node.window) < 7 * DAY_SECONDS:
            return False
        if node.function == "mean_gap" and self._has_ties(node):
            return False
        if self._spec.observed_from is not None:
            return True
        if node.function in ("decayed_count", "decayed_sum") and isinstance(node.setting, Duration):
            return not pace.is_late and HALF_LIVES_SEEN * node.setting.seconds <= pace.history_seconds
        if node.function in _COUNTING or node.function == "time_since_first":
            return not pace.is_late and (node.window != EVERYTHING or self._history.sees_beginnings or ALLOW_ALL)
        return True


ALLOW_ALL = False
