"""Turns column names and values into English words. For example, `UnitPrice` becomes "unit price"."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import pairwise

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Scalar, TableSpec
from plainfeat.definitions.windows import Ahead, Last, LastEvents, PreviousCalendar, SamePeriod, SteppedWindow, Window
from plainfeat.definitions.wording.nouns import plural as plural
from plainfeat.definitions.wording.nouns import singular as singular
from plainfeat.definitions.wording.nouns import singular_if_sure

# The `calendar` module is not used, because its names follow the machine's language.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})\.(?=[A-Za-z])")
_ID_ENDINGS = frozenset({"id", "no", "nr", "number", "key", "ref", "uuid"})
# Matches a scientific symbol such as pH or HbA1c, which must not be split into words. A symbol has at most two
# lower-case letters in a row.
_SYMBOL = re.compile(
    r"(?=.{2,5}$)(?![A-Z][a-z]{2}$)(?!.*[a-z]{3})(?=.*[a-z])(?=.*[A-Z])(?!.*(ID|Id|No|At)$)[A-Za-z0-9]+"
)
_INITIALS = re.compile(r"[b-df-hj-np-tv-xz]{2}")
_HYPHENATED = re.compile(r"[a-z]{2,}(-[a-z]{2,})+")
# A column name that starts or ends with one of these words is put in quotes, as in "seen_by". Otherwise the word would
# read as part of the sentence around the name.
_GRAMMAR_WORDS = frozenset({"about", "at", "by", "for", "from", "in", "on", "since", "to", "until", "via", "with"})
# A column name such as "load_kg" is quoted in a sentence, because a first or last word of up to three letters is
# assumed to be an abbreviation, a unit or a verb. These ordinary short words are the exceptions.
_SHORT_WORDS = _ID_ENDINGS.union(
    "ad ads age air app bid bus car day end eve fee gap gas job log net new oil old pay run sex tax tip use web".split()  # noqa: SIM905
)

_NAMED_AGOS = {"1d": "yesterday", "1w": "last week", "7d": "last week", "1mo": "last month", "1y": "last year"}
_DAY, _WEEK = Duration(1, "d"), Duration(1, "w")


def name_words(name: str) -> list[str]:
    """Split a name into lower-case words, for guessing what a column holds."""
    return [word.lower() for word in _WORD_BREAK.split(name) if word]


def spoken(name: str) -> str:
    """Return a column's or table's name as ordinary words. Abbreviations keep their capitals.

    >>> spoken("UnitPrice"), spoken("visited_at"), spoken("CustomerID"), spoken("RBI")
    ('unit price', 'visited at', 'customer ID', 'RBI')
    """
    if _SYMBOL.fullmatch(name):
        return name
    if _INITIALS.fullmatch(name):
        return name.upper()
    words = name.split("-") if _HYPHENATED.fullmatch(name) else [word for word in _WORD_BREAK.split(name) if word]
    shouted = name.isupper() and any(len(word) > 4 for word in words)
    ordinary = [word.isalpha() and (shouted or (word.istitle() and len(word) > 1)) for word in words]
    text = " ".join(_lowered(word) if plain else word for word, plain in zip(words, ordinary, strict=True))
    return text or repr(name)


def mentioned(name: str) -> str:
    """Format a name for use in a sentence: as plain words if it looks like a noun, or else in quotes.

    >>> print(*map(mentioned, ["UnitPrice", "monthly_fee", "to", "seen_by", "owed", "txnAmt", "load_kg"]), sep=", ")
    unit price, monthly fee, "to", "seen_by", "owed", "txnAmt", "load_kg"
    """
    if '"' in name:
        # Some column names that the feature search generates already contain quotes, so no more are added.
        return name
    words = spoken(name).lower().split(" ")
    ends = {words[0], words[-1]}
    is_code = len(words) > 1 and " " not in name
    is_abbreviated = is_code and any(re.fullmatch("[a-z]{1,3}", word) for word in ends - _SHORT_WORDS)
    return f'"{name}"' if is_abbreviated or ends & _GRAMMAR_WORDS or is_participle(spoken(name)) else spoken(name)


def is_participle(word: str) -> bool:
    """Return whether a word looks like a past participle. "owed" does, but "speed" and "bed" do not."""
    return re.fullmatch("[a-z]+[a-df-z]ed", word.lower()) is not None


def identified(name: str) -> str:
    """Return the thing that an id column identifies: "customer" for `CustomerID`."""
    *start, ending = words = spoken(name).split(" ")
    thing = start if start and ending.lower() in _ID_ENDINGS else words
    return f'"{name}"' if thing[-1].lower() in _GRAMMAR_WORDS else " ".join(thing)


def records_noun(table: TableSpec) -> str:
    """Return a plural noun for a table's records: `visits`, or `"weather" records` if its name is not a plural."""
    noun = mentioned(table.name)
    # "fact sales" (a data warehouse name) and "sms" (no vowel) end in "s", but are not plural nouns.
    is_noun = singular_if_sure(noun) and not noun.startswith("fact ") and re.search("[aeiouy]", noun)
    return table.label or (noun if is_noun else f'"{table.name}" records')


def record_noun(table: TableSpec) -> str:
    """Return a singular noun for one record of a lookup: `store`, `trader profile`, `"dim_store"`."""
    return singular(table.label or mentioned(table.name))


def value_words(value: Scalar) -> str:
    match value:
        case None:
            return "missing"
        case bool():
            return "yes" if value else "no"
        case str():
            return f'"{value}"'
        case date():
            return str(value)
        case float() if not value.is_integer() or abs(value) >= 1e15:
            return f"{value:.12g}"
    # A four-digit number is often a year, so it gets no thousands separator.
    return f"{int(value):,}" if abs(value) >= 10_000 else str(int(value))


def listed(items: list[str], conjunction: str = "and") -> str:
    """Join items as an English list.

    >>> listed(["a", "b", "c"], "or")
    'a, b or c'
    """
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def listed_names(names: Iterable[str], conjunction: str = "and") -> str:
    """Join the names of columns or tables as an English list, with each in quotes."""
    return listed([f'"{name}"' for name in names], conjunction)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def share_words(share: float) -> str:
    """Format a share as a percentage, but never round it to 0% or 100%.

    >>> share_words(0.314), share_words(0.9999), share_words(0.0213), share_words(0.00002), share_words(1)
    ('31%', 'over 99%', '2.1%', 'under 0.1%', '100%')
    """
    if 0.99 < share < 1:
        return "over 99%"
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def ordinal(number: float) -> str:
    """Return a number as an ordinal.

    >>> ordinal(1), ordinal(12), ordinal(90.0), ordinal(97.5)
    ('1st', '12th', '90th', '97.5th')
    """
    digits = f"{number:.10g}"
    is_regular = "." in digits or digits[-2:-1] == "1"
    return digits + ("th" if is_regular else {"1": "st", "2": "nd", "3": "rd"}.get(digits[-1], "th"))


def capitalised(phrase: str) -> str:
    """Capitalise the first letter, unless the first word is a symbol such as pH."""
    first = phrase.partition(" ")[0]
    return phrase if any(map(str.isupper, first[1:])) else phrase[:1].title() + phrase[1:]


def uncapitalised(sentence: str) -> str:
    """Put a sentence's first letter in lower case, unless the first word is an abbreviation or a symbol."""
    first = sentence.partition(" ")[0]
    is_plain = not any(letter.isupper() or letter.isdigit() for letter in first[1:]) and len(first) > 1
    return _lowered(sentence[:1]) + sentence[1:] if is_plain or first == "A" != sentence else sentence


def _lowered(word: str) -> str:
    """Return a word in lower case, unless that changes its length, as for the Turkish dotted capital I."""
    return word.lower() if len(word.lower()) == len(word) else word


def band_names(edges: Sequence[Scalar]) -> list[str]:
    """Return the names of the bins that the edges make, from lowest to highest.

    >>> band_names([18, 65])
    ['under 18', '18 to under 65', '65 or more']
    """
    words = [value_words(edge) for edge in edges]
    return [f"under {words[0]}", *(f"{low} to under {high}" for low, high in pairwise(words)), f"{words[-1]} or more"]


def window_phrase(window: Window) -> str:
    """Return the words for a window, to follow a noun: "in the last 30 days"."""
    match window:
        case Last(length, 0):
            return f"in the last {length.words()}"
        case Last(length, back):
            return f"in the {length.words()} before the last {length.times(back).words()}"
        case PreviousCalendar(period, 0):
            return f"in the previous calendar {period}"
        case PreviousCalendar(period, 1):
            return f"in the calendar {period} before last"
        case PreviousCalendar(period, back):
            return f"in the calendar {period} {back + 1} {period}s ago"
        case SamePeriod():
            return _season_phrase(window)
        case Ahead(length, None):
            return f"in the next {length.words()}"
        case Ahead(length, Duration() as after) if length == _DAY:
            return f"on the day {after.counted()} ahead"
        case Ahead(length, Duration() as after):
            return f"in the {length.words()} starting {after.counted()} ahead"
    return "so far"


def before_phrase(window: SteppedWindow) -> str:
    """Return the words for the window before this one: "the 30 days before"."""
    match window:
        case Last(length):
            return f"the {length.words()} before"
        case SamePeriod(_, ago, _, cycles):
            return f"the {ago.times(cycles).words()} before"
        case LastEvents(count):
            return f"the {count} before"
    return f"the {window.period} before"


def _season_phrase(window: SamePeriod) -> str:
    length, ago = window.length, _WEEK if window.ago.seconds == _WEEK.seconds and not window.ago.noun else window.ago
    same = f"{'on' if length == _DAY else 'in'} the same {length.words()}"
    same = f"in the {length.words()} up to this time" if window.just_past else same
    if window.cycles == 1 and not window.after:
        start = ago.times(window.back + 1)
        return f"{same} {_NAMED_AGOS.get(str(start), f'{start.counted()} ago')}"
    if window.cycles == 1 and window.after and (length, ago) != (_DAY, _WEEK):
        earlier = ago.times(window.cycles_back[0]).counted()
        return f"in the {length.words()} starting {window.after.counted()} ahead, but {earlier} earlier"
    cycle = f"of the {ago.words()}" if ago.count == 1 else f"every {ago.words()}"
    each = f"per {ago.words()}" if length.seconds == ago.seconds else f"{same} {cycle}"
    if window.after:
        each = "on the same weekday" if (length, ago) == (_DAY, _WEEK) else f"{same} {cycle}"
        each += f" as {window.after.counted()} ahead"
    span = ago.times(window.cycles)
    if window.back:
        return f"{each}, over the {span.words()} before the last {span.times(window.back).words()}"
    return f"{each}, over the last {span.words()}"
