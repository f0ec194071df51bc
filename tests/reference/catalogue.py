"""An example of every declared aggregate and operation, built from its declaration, so a new one is tested unasked."""

import inspect
import random
from collections.abc import Iterator
from itertools import cycle

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.rules import AGGREGATES, ARGUMENT_PARAMETERS, OPERATIONS
from reference import letters

ARGUMENTS = {"number": col("x"), "value": col("kind"), "condition": col("flag")}
SETTINGS = {"q": 0.25, "per": "7d", "unit": "hours", "half_life": "20d"}
OPERANDS = {
    "number": (col("x"), col("y")),
    "value": (col("x"), col("y")),
    "condition": (col("flag"), col("y") > 0),
    "text": (col("kind"),),
    "time": (col("due"), col("ended")),
}
CONSTANTS = {"edges": [-1, 0, 2.5], "values": [1, 2.5], "prefix": "a", "text": ".", "unit": "hours"}
CONSTANTS |= {"word": "A", "table": {"0": 7, "1": -1, "2.5": 0.5, "a": 3}}
CONSTANTS |= {"levels": [2.5, 0, 1], "model": letters.MODEL, "length": "1mo"}
# Shortest first: `sample` draws from the longer ones, which hold enough records to tell aggregates apart.
WINDOWS = {
    "last": ("21600s", "90m", "36h", "1d", "10d", "2w", "1mo", "1y"),
    "previous_calendar": ("day", "week", "month", "quarter", "year"),
    "last_events": (1, 3, 6),
}
# A length, and how long ago it starts. Some would run past the prediction time at a clock change or in February.
SEASONS = (("90m", "1d"), ("24h", "1d"), ("1d", "1w"), ("30d", "1mo"), ("1w", "1w"), ("10d", "2w"))
# A length, and the lead time before it.
LEADS = (("1d", "13d"), ("90m", "36h"), ("10d", "1mo"), ("1mo", "30d"), ("1w", None))
TRENDS = ("ratio_to_earlier", "change_from_earlier", "no_earlier_activity")


def aggregates_of(records, arguments=ARGUMENTS) -> Iterator[pf.Feature]:
    """Every aggregate that these records allow, with and without an optional argument."""
    for rule in AGGREGATES.values():
        given = {
            name: arguments[rule.takes] if name in ARGUMENT_PARAMETERS else SETTINGS[name] for name in rule.parameters
        }
        bare = {name: value for name, value in given.items() if name != "of"}
        for keywords in [given, bare] if "of" in given else [given]:
            try:
                yield getattr(records, rule.name)(**keywords)
            except pf.PlainfeatError as error:
                if "needs a stretch of time" not in str(error) and "can't follow next" not in str(error):
                    raise


def windows_of(records) -> list:
    """Every kind of window that a feature can have, in every unit."""
    return [records, *(getattr(records, method)(size) for method, sizes in WINDOWS.items() for size in sizes)]


def against_the_past(aggregate) -> list[pf.Feature]:
    """A windowed aggregate further back, and its trends unless its values are labels."""
    rule = AGGREGATES[aggregate.node.function]
    trends = [] if rule.picks_a_value else [getattr(aggregate, trend)() for trend in TRENDS]
    return [aggregate.earlier(), aggregate.earlier().earlier(), *trends]


def sample(records, chance: random.Random, arguments=ARGUMENTS) -> list[pf.Feature]:
    """Every aggregate over all history, a length of time, a calendar period and the latest events.

    Some are filtered, and each windowed one is also set against its past.
    """
    features = []
    for method, sizes in [(None, ()), *WINDOWS.items()]:
        chosen = records.where(col("y") >= 0) if chance.random() < 0.4 else records
        window = getattr(chosen, method)(chance.choice(sizes[-4:])) if method else chosen
        for aggregate in aggregates_of(window, arguments):
            features += [aggregate, chance.choice(against_the_past(aggregate))] if method else [aggregate]
    return features


def seasonal_and_first(records, chance: random.Random) -> list[pf.Feature]:
    """Every aggregate of the same period and of the first events, every season, and usual values."""
    season, first = records.same_period(*chance.choice(SEASONS[-3:])), records.first_events(chance.choice([3, 6]))
    numbers = ARGUMENTS | {"value": col("y")}
    features = [*aggregates_of(season), *aggregates_of(first), records.where("flag").first_events(1).sum("x")]
    features += [feature.usual(3) for feature in chance.sample(list(aggregates_of(season, numbers)), 6)]
    for length, ago in SEASONS:
        total = records.same_period(length, ago).sum("x")
        features.append(records.same_period(length, ago, just_past=True).sum("x").usual(2))
        features += [total, total.usual(2), chance.choice(against_the_past(chance.choice([total, total.usual(2)])))]
    return features


def with_a_lead(records, chance: random.Random) -> list[pf.Feature]:
    """Seasons that line up with a later period, and of a scheduled table, every aggregate of that period itself."""
    features = [col("at").later(after).hour() for _, after in LEADS if after]
    for length, ago in SEASONS:
        season = records.same_period(length, ago, after=chance.choice(LEADS)[1])
        total = season.sum("x")
        features += [total, season.rate(per="1d"), total.usual(2), chance.choice(against_the_past(total))]
    if records.spec.scheduled:
        features += [records.next(length, after).count() for length, after in LEADS]
        features += [records.where("flag").next("1mo").sum("taxed"), records.still_open("ended").next("1y").count()]
        features += aggregates_of(records.next(*chance.choice(LEADS[2:])))
    return features


def open_items(records) -> list[pf.Feature]:
    """With a due time that is scheduled, and one that is not."""
    chosen = [records.still_open("ended"), records.still_open("due"), records.overdue("due", "ended")]
    chosen += [records.where("flag").overdue("rated", "ended"), records.where(col("due").has_passed())]
    chosen += [records.where(col("opened").has_passed() | ~col("ended").has_passed())]
    windows = [window for items in chosen for window in (items, items.last("1mo"), items.last_events(2))]
    return [feature for window in windows for feature in (window.count(), window.sum("x"), window.time_since_first())]


def operation(name: str, operands=OPERANDS) -> pf.Feature:
    """The operation on operands of the kind that it takes."""
    rule = OPERATIONS[name]
    supply = cycle(operands[rule.takes])
    if name == "when":
        return pf.when(operands["condition"][0], next(supply), next(supply))
    if rule.free:
        return getattr(pf, name)(*(next(supply) for _ in range(3)), 1.5)
    a, b = operands["number"]
    line, other = pf.line((a, 0), (b, a)), pf.line((1, b), (b, b * a))
    lines = {
        "line_direction": line.direction,
        "line_length": line.length,
        "angle_between": lambda: line.angle_to(other),
    }
    if name in lines:
        return lines[name]()
    if name == "has_passed":
        # It takes only a column.
        return OPERANDS["time"][0].has_passed()
    method = getattr(next(supply), f"__{name}__" if rule.symbol else name)
    if "holiday" in name:
        return method("US", years=(2015, 2030))
    return method(*(CONSTANTS[p] if p in CONSTANTS else next(supply) for p in inspect.signature(method).parameters))


def operations() -> list[pf.Feature]:
    return [operation(name) for name in OPERATIONS]


def aggregates_as_operands(events):
    """For each sort of value that an operation takes, aggregates that give it."""
    recent = events.last("1mo")
    numbers = (recent.sum("x"), recent.count())
    return {
        "number": numbers,
        "value": numbers,
        "condition": (recent.any("flag"), recent.all("flag")),
        "text": (recent.latest("kind"),),
        "time": (recent.max("t"), recent.first("due")),
    }
