"""English for names and values: `UnitPrice` reads "unit price"."""

import re
from datetime import date

from plainfeat.definitions.nodes import Scalar, TableSpec

_WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})\.(?=[A-Za-z])")
_ID_ENDINGS = frozenset({"id", "no", "nr", "number", "key", "ref", "uuid"})
_IRREGULAR_PLURALS = {"person": "people", "child": "children", "series": "series"}


def name_words(name: str) -> list[str]:
    """A name's words in lower case, for telling what a column is."""
    return [word.lower() for word in _WORD_BREAK.split(name) if word]


def spoken(name: str) -> str:
    """A column or table name as it reads in a sentence. Abbreviations keep their capitals.

    >>> spoken("UnitPrice"), spoken("visited_at"), spoken("CustomerID"), spoken("RBI")
    ('unit price', 'visited at', 'customer ID', 'RBI')
    """
    words = [word for word in _WORD_BREAK.split(name) if word]
    shouted = name.isupper() and any(len(word) > 4 for word in words)
    ordinary = [word.isalpha() and (shouted or (word.istitle() and len(word) > 1)) for word in words]
    return " ".join(word.lower() if plain else word for word, plain in zip(words, ordinary, strict=True)) or repr(name)


def identified(name: str) -> str:
    """The thing that an id column stands for: `CustomerID` gives "customer"."""
    *thing, ending = spoken(name).split(" ")
    return " ".join(thing) if thing and ending.lower() in _ID_ENDINGS else spoken(name)


def is_plural(noun: str) -> bool:
    last = noun.rsplit(" ", 1)[-1]
    return last in _IRREGULAR_PLURALS.values() or (last.endswith("s") and not last.endswith(("ss", "us", "is")))


def plural(noun: str) -> str:
    """
    >>> plural("country"), plural("status"), plural("stock code"), plural("points")
    ('countries', 'statuses', 'stock codes', 'points')
    """
    start, space, last = noun.rpartition(" ")
    if is_plural(noun):
        return noun
    if last in _IRREGULAR_PLURALS:
        return start + space + _IRREGULAR_PLURALS[last]
    if re.search(r"[^aeiou]y$", last):
        return noun[:-1] + "ies"
    return noun + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s")


def singular(noun: str) -> str:
    """
    >>> singular("salaries"), singular("purchases"), singular("matches"), singular("people")
    ('salary', 'purchase', 'match', 'person')
    """
    if " with " in noun:
        head, _, rest = noun.partition(" with ")
        return f"{singular(head)} with {rest}"
    start, space, last = noun.rpartition(" ")
    for one, many in _IRREGULAR_PLURALS.items():
        if last == many:
            return start + space + one
    if not is_plural(noun):
        return noun
    if last.endswith("ies") and last not in ("movies", "cookies", "ties"):
        return noun[:-3] + "y"
    return noun[:-2] if last.endswith(("sses", "tuses", "xes", "ches", "shes")) else noun[:-1]


def records_noun(table: TableSpec) -> str:
    """What a table's records are called, in the plural: "visits", "weather records"."""
    if table.label:
        return table.label
    noun = spoken(table.name)
    return noun if is_plural(noun) else f"{noun} records"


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
    # Four digits are often a year, which takes no separator.
    return f"{int(value):,}" if abs(value) >= 10_000 else str(int(value))


def listed(items: list[str], conjunction: str = "and") -> str:
    """
    >>> listed(["a", "b", "c"], "or")
    'a, b or c'
    """
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def capitalised(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]
