"""A table's records with their filters and windows, before an aggregate is chosen."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta

from plainfeat.definitions.builders.aggregates import Formula, Windowed, record_formula
from plainfeat.definitions.builders.arguments import Names, checked_mapping, checked_names, checked_text
from plainfeat.definitions.builders.expressions import Feature, col, formula_node
from plainfeat.definitions.builders.feature import as_scalar, check_size
from plainfeat.definitions.code import Printer
from plainfeat.definitions.durations import Duration, Length
from plainfeat.definitions.nodes import Aggregate, Call, Node, Rollup, TableSpec
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.definitions.unit_inference import unit_of
from plainfeat.definitions.windows import (
    CALENDAR_PERIODS,
    AllHistory,
    CountedWindow,
    FirstEvents,
    Last,
    LastEvents,
    Next,
    Planned,
    PreviousCalendar,
    SamePeriod,
    Window,
)
from plainfeat.errors import PlainfeatError, check_choice

# The largest count that `last_events` and `first_events` accept. It is more records than any real entity has, but too
# small to overflow a 64-bit integer.
MOST_LAST_EVENTS = 10**9


class InWindow(Windowed):
    """A table's records within a window. Call an aggregate, such as `count`, to get a feature."""

    def where(self, condition: Formula) -> InWindow:
        """Keep the records for which the condition is true. Those for which it is unknown are dropped."""
        if isinstance(self._window, CountedWindow):
            method, which = ("last", "latest") if isinstance(self._window, LastEvents) else ("first", "first")
            raise PlainfeatError(
                f"Put where(...) before {method}_events(...) for the {which} records that meet a condition. "
                f"For how many of the {which} records meet it, use .sum(condition) or .share(condition)."
            )
        return InWindow(self.spec, _both(self._where, condition, self.spec), self._window)

    def still_open(self, closed: str) -> InWindow:
        """Keep the records that were still open at the prediction time, such as unpaid invoices.

        `closed` names the column of closing times. A record is open if that time is empty or had not yet passed.
        """
        return self.where(_is_open(closed))

    def overdue(self, due: str, closed: str) -> InWindow:
        """Keep the records that are `still_open(closed)` although their time in the column `due` has passed."""
        return self.where(_is_overdue(due, closed))


class History(Windowed):
    """A table's records before the prediction time. To use fewer, choose a window such as `last("30d")`."""

    def where(self, condition: Formula) -> History:
        """Keep the records for which the condition is true. Those for which it is unknown are dropped."""
        return History(self.spec, _both(self._where, condition, self.spec), self._window)

    def still_open(self, closed: str) -> History:
        """Keep the records that were still open at the prediction time, such as unpaid invoices.

        `closed` names the column of closing times. A record is open if that time is empty or had not yet passed.

        >>> import plainfeat as pf
        >>> pf.Events("invoices", key="customer", time="issued_at").still_open("paid_at").count().describe()
        'Number of invoices still open'
        """
        return self.where(_is_open(closed))

    def overdue(self, due: str, closed: str) -> History:
        """Keep the records that are `still_open(closed)` although their time in the column `due` has passed."""
        return self.where(_is_overdue(due, closed))

    def last(self, length: Length) -> InWindow:
        """Keep the records in `[at - length, at)`, where `at` is the prediction time.

        Parameters
        ----------
        length : str, timedelta or int
            A length such as "30d", in s, m, h, d, w, mo or y. With a `time_unit`, a whole number.

        Examples
        --------
        >>> import plainfeat as pf
        >>> pf.Events("visits", key="customer", time="visited_at").last("30d").count().describe()
        'Number of visits in the last 30 days'
        """
        return self._within(Last(self._length(length, "A window")))

    def previous_calendar(self, period: str) -> InWindow:
        """Keep the records of the last complete "day", "week" (from Monday), "month", "quarter" or "year"."""
        check_choice("a calendar period", period, CALENDAR_PERIODS)
        self._require_calendar("previous_calendar")
        return self._within(PreviousCalendar(period))

    def last_events(self, count: int) -> InWindow:
        """Keep the latest `count` records before the prediction time."""
        return self._within(LastEvents(_count_of_events(count, "last_events")))

    def first_events(self, count: int) -> InWindow:
        """Keep the first `count` records. If there are fewer before the prediction time, keep them all."""
        return self._within(FirstEvents(_count_of_events(count, "first_events")))

    def same_period(
        self, length: Length, ago: Length, just_past: bool = False, *, after: Length | None = None
    ) -> InWindow:
        """Keep the records of the same period one cycle ago, such as the same hour last week.

        The window is `[at - ago, at - ago + length)`, where `at` is the prediction time.

        Parameters
        ----------
        length, ago : str, timedelta or int
            The length of the period, such as "1d", and the length of the seasonal cycle, such as "1w".
        just_past : bool, default False
            Use the period that has just ended instead: `[at - ago - length, at - ago)`.
        after : str, timedelta or int, default None
            A lead time. The period is then that of `next(length, after)`, in the latest cycle that has passed.

        Examples
        --------
        >>> import plainfeat as pf
        >>> pf.Events("trips", key="station", time="left_at").same_period("1h", ago="1w").count().describe()
        'Number of trips in the same hour last week'
        """
        lengths = self._length(length, "A window"), self._length(ago, "ago")
        window = SamePeriod(*lengths, just_past=bool(just_past), after=self._lead(after))
        if window.just_past and window.after:
            raise PlainfeatError("just_past is about the stretch that has just ended, so it takes no after.")
        if window.length.seconds > window.ago.seconds:
            raise PlainfeatError(
                f"A period of {window.length.counted()} that starts {window.ago.counted()} ago would run past the "
                "prediction time. Shorten it, or look further back."
            )
        return self._within(window)

    def next(self, length: Length, after: Length | None = None) -> InWindow:
        """Keep the records in a future window, `[at + after, at + after + length)`.

        `at` is the prediction time. Use this window to define a target. A feature may use it only on a table that is
        declared as `scheduled`, such as planned offers, whose records are known in advance.

        Parameters
        ----------
        length : str, timedelta or int
            The length of the window, such as "1mo".
        after : str, timedelta or int, default None
            The lead time from the prediction time `at` to the start of the window. None starts it at `at`.

        Examples
        --------
        >>> import plainfeat as pf
        >>> offers = pf.Events("offers", key="shop", time="day", scheduled=True)
        >>> offers.next("1d", after="13d").max("discount").describe()
        'Highest discount of offers on the day 13 days ahead'
        """
        kind = Planned if self.spec.scheduled else Next
        return self._within(kind(self._length(length, "A target's window"), self._lead(after)))

    def current(self, x: Formula) -> Feature:
        """Return the value of `x` at the prediction time, taken from the latest record available by then."""
        return self.latest(x)

    def rollup(self, name: str, by: Names, columns: Mapping[str, Feature] | None = None) -> History:
        """Group the records into larger events. For example, group invoice lines into orders.

        Parameters
        ----------
        name : str
            The name of the new table, such as "orders" for groups of order lines.
        by : str or list of str
            The columns to group by, within each key.
        columns : dict of str to Feature, default None
            The new table's columns. Each is an aggregate of this table with no window.

        Examples
        --------
        >>> import plainfeat as pf
        >>> lines = pf.Events("lines", key="customer", time="sold_at")
        >>> orders = lines.rollup("orders", by="invoice", columns={"basket": lines.sum("amount")})
        >>> orders.last("90d").mean("basket").describe()
        'Average basket of orders in the last 90 days'
        """
        rolled = {column: formula_node(formula) for column, formula in checked_mapping(columns, "columns").items()}
        source, by = self.spec, checked_names(by, "by")
        for column, node in rolled.items():
            if not (isinstance(node, Aggregate) and node.table == source and node.window == AllHistory()) or (
                AGGREGATES[node.function].uses & (Uses.PREDICTION_TIME | Uses.WINDOW_LENGTH)
            ):
                raise PlainfeatError(
                    f'The rollup\'s column "{column}" must be an aggregate of "{source.name}" with no window, '
                    'such as .sum("amount"), that does not depend on the prediction time.'
                )
            if column in (*source.key, *by, source.time):
                raise PlainfeatError(f'The rollup already has a column "{column}". Choose another name.')
        if source.role != "events":
            raise PlainfeatError(f'Only events can be rolled up; "{source.name}" is declared as {source.role}.')
        if source.scheduled:
            raise PlainfeatError(f'"{source.name}" is scheduled, so it can\'t be rolled up. Group its records first.')
        rollup = Rollup(source, self._where, by, tuple(sorted(rolled.items())))
        inherited = {
            field: getattr(source, field) for field in ("key", "on", "time", "observed_from", "observed_until", "zone")
        }
        return History(TableSpec("events", checked_text(name, "name"), **inherited, rollup=rollup), None, AllHistory())

    def _lead(self, after: Length | None) -> Duration | None:
        """Parse `after`, the delay from the prediction time to the start of a time window.

        A delay of 0 is accepted and gives None, so that a user can loop over delays such as 0, 1 and 2 days.
        """
        is_zero = not after if isinstance(after, timedelta) else re.fullmatch("0(s|m|h|d|w|mo|y)?", str(after))
        if after is None or is_zero:
            return None
        return self._length(after, "A lead time")

    def _within(self, window: Window) -> InWindow:
        if self.spec.is_untimed:
            raise PlainfeatError(
                f'"{self.spec.name}" has no time, so it has no windows. Declare its time or its parent.'
            )
        return InWindow(self.spec, self._where, window)

    def __repr__(self) -> str:
        printer = Printer()
        return printer.table(self.spec) + ("" if self._where is None else f".where({printer.node(self._where)})")


def _count_of_events(given: object, method: str) -> int:
    count = as_scalar(given)
    if type(count) is not int or not 1 <= count <= MOST_LAST_EVENTS:
        raise PlainfeatError(f"{method} takes a whole number from 1 to {MOST_LAST_EVENTS:,}; got {count!r}.")
    return count


def _is_open(closed: str) -> Feature:
    return ~col(checked_text(closed, "The column of closing times")).has_passed()


def _is_overdue(due: str, closed: str) -> Feature:
    return col(checked_text(due, "The column of due times")).has_passed() & _is_open(closed)


def _both(earlier: Node | None, condition: Formula, table: TableSpec) -> Node:
    """Return a filter that requires both the `earlier` filter, if any, and the new condition."""
    node = record_formula(condition)
    both = node if earlier is None else Call("and", (earlier, node))
    check_size([both], dict(table.derived))
    unit_of(node, table)
    return both
