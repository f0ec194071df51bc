"""Lists of English words in column names that suggest a column's kind and what it measures."""

from enum import StrEnum

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.wording.words import name_words, singular


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Measure(StrEnum):
    """What a column measures, such as money or length.

    Columns that measure the same thing are assumed to have the same unit, unless they are declared with different
    units.
    """

    MONEY = "money"
    AREA = "area"
    LENGTH = "length"
    WEIGHT = "weight"
    THINGS = "things"
    TIME = "time"
    YEAR = "year"
    TEMPERATURE = "temperature"


_ID_WORDS = _words("id uuid guid key ref code no nr number zip zipcode postcode sku isbn phone iban")
# Words for the people or accounts that predictions are about. An id column with one of these words in its name, such as
# "customer_id", is likely to be the entity key.
SUBJECT_WORDS = _words("customer client user account member patient person employee student subject card")
# A column whose whole name is one of these words is an id.
_THINGS = SUBJECT_WORDS | _words(
    "player merchant vendor supplier seller buyer store shop product item ad campaign device sensor "
    "machine session order invoice transaction ticket entity site station vehicle team company index"
)
_COUNTING_STARTS = _words("n num no nr number count cnt")
# A column whose whole name is one of these words could hold any measurement.
VALUE_WORDS = _words("value reading result measurement observation number numeric")
PRICE_WORDS = _words("price rate tariff fare cost")
QUANTITY_WORDS = _words("quantity qty unit volume hour")
_MONEY_WORDS = _words(
    "amount amt price cost revenue sale spend spending income salary wage debt loan payment pay paid bill fee charge "
    "value profit balance limit budget expense saving rent tax refund discount tip usd eur gbp fare asset"
)
_AREA_WORDS = _words("area sqft sqm acre hectare")
SIDE_WORDS = _words("length width height depth thickness breadth")
_LENGTH_WORDS = SIDE_WORDS | _words("diameter radius distance km mile")
_WEIGHT_WORDS = _words("weight mass kg lb gram tonne")
TIME_UNIT_WORDS = _words("millisecond ms second sec minute hour day week month")
PERIODIC_WORDS = _words("hourly daily weekly monthly quarterly yearly annual")
PEOPLE_WORDS = _words("adult child baby infant guest passenger")
# Words for the denominator of a ratio, as in "per household" or "per room". The most common come first.
EXPOSURE_WORDS = (
    _words("household family"),
    _words("population people person employee customer user guest adult"),
    _words("quantity qty unit item room order visit impression session transaction"),
    _words("click view"),
)
# Words for an amount that is often a denominator, as in "debt relative to income". The most common come first.
BASE_WORDS = (_words("income salary wage revenue limit budget"), _words("total value price asset"), _words("bill"))
LATITUDE_WORDS, LONGITUDE_WORDS = ("latitude", "lat"), ("longitude", "long", "lon", "lng")
# Words for angles. These wrap around, so their average means nothing.
CIRCULAR_WORDS = _words("direction heading bearing")
# Words that say nothing about a column's content. Numbered columns usually belong together, but those named with these
# words, such as feature1 to feature9, may be unrelated.
BLANK_WORDS = _words("col column feature feat var variable field attr attribute input dim component noise signal")
STOP_WORDS = _words(
    "the and for are but you your all any can had has have her his its was were one our out who with that this "
    "from they them then than there their will would been what when which into also just about some such very too"
)

# The first entry that matches a word in the column's name wins. So "average amount" is a `LEVEL`, not an `AMOUNT`.
_KIND_WORDS = (
    (Kind.SHARE, _words("share pct percent percentage ratio fraction proportion probability prob")),
    (Kind.LEVEL, _words("avg average mean median min max per rate index")),
    (Kind.COORDINATE, frozenset({*LATITUDE_WORDS, *LONGITUDE_WORDS}) - {"long"}),
    (
        Kind.CATEGORY,
        _words(
            "type category class group segment region channel colour color gender sex method marital "
            "race occupation country brand"
        ),
    ),
    (Kind.COUNT, _words("count cnt quantity qty")),
    (Kind.AMOUNT, _AREA_WORDS),
    (
        Kind.LEVEL,
        CIRCULAR_WORDS
        | _words(
            "price rating score rank position grade level year weekday age temp temperature pressure angle "
            "humidity speed velocity frequency density balance stock altitude elevation "
            "height limit status"
        ),
    ),
    (Kind.DURATION, TIME_UNIT_WORDS | _words("duration delay tenure")),
    (Kind.COUNT, PEOPLE_WORDS | frozenset().union(*EXPOSURE_WORDS[:2]) | _words("room bedroom bath bathroom")),
    (Kind.AMOUNT, _MONEY_WORDS | _LENGTH_WORDS | _WEIGHT_WORDS | _words("total sum volume point size")),
    (Kind.COUNT, _words("unit visit click view impression item order session transaction")),
    (Kind.LEVEL, _words("time")),
)
_MEASURE_WORDS = (
    (Measure.AREA, _AREA_WORDS),
    (Measure.YEAR, _words("year")),
    (Measure.TEMPERATURE, _words("temp temperature")),
    (Measure.WEIGHT, _WEIGHT_WORDS),
    (Measure.LENGTH, _LENGTH_WORDS),
    (Measure.MONEY, _MONEY_WORDS),
)


def stems(name: str) -> list[str]:
    """Split the name into singular words, and strip any digits from the start and end of each word."""
    return [singular(stem) for word in name_words(name) if (stem := word.strip("0123456789"))]


def is_id_name(name: str) -> bool:
    """Return whether the name suggests a column of ids.

    >>> [is_id_name(name) for name in ("CustomerID", "InvoiceNo", "number_of_rooms", "customer", "paid")]
    [True, True, False, True, False]
    """
    words = name_words(name)
    if not words:
        return True
    return words[-1] in _ID_WORDS or words[0] in ("id", "unnamed:") or " ".join(words) in _THINGS


def kind_by_name(name: str) -> Kind | None:
    words = stems(name)
    if len(words) > 1 and words[0] in _COUNTING_STARTS:
        return Kind.COUNT
    if name_words(name)[-1:] == ["weekday"]:
        return Kind.CATEGORY
    if len(words) == 1 and name_words(name)[0] in TIME_UNIT_WORDS:
        # "hour" is a time of day, while "hours" is a length of time.
        return Kind.LEVEL
    return next((kind for kind, telling in _KIND_WORDS if telling.intersection(words)), None)


def measure_by_name(name: str, kind: Kind) -> Measure | None:
    words = stems(name)
    if kind is Kind.COUNT:
        return Measure.THINGS
    if kind is Kind.DURATION:
        return Measure.TIME
    if kind in (Kind.SHARE, Kind.COORDINATE) or {"per", "rate", "index", "score", "status"}.intersection(words):
        return None
    return next((measure for measure, telling in _MEASURE_WORDS if telling.intersection(words)), None)


def word_priority(words: frozenset[str], ranked: tuple[frozenset[str], ...]) -> int:
    """Return a priority for `words`, from the first set in `ranked` that contains any of them.

    Earlier sets give higher priorities. The priority is 0 if no set contains any of the words.
    """
    return next((len(ranked) - place for place, telling in enumerate(ranked) if words & telling), 0)
