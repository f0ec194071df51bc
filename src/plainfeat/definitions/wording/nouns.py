"""Singulars and plurals. A name may be in any language, so English rules are applied only where they are safe."""

import re

_IRREGULAR_PLURALS = {"person": "people", "child": "children", "series": "series", "species": "species"}
# These plural endings are ambiguous. Compare "buses" with "fuses", "diagnoses" with "doses", "shelves" with "valves".
_DOUBTFUL_PLURAL = re.compile(r"([^aeiou]uses|([ey]|gno|cri|^ba)ses|(l|ea|oa|[lnw]i)ves|oes|zzes|[^aeiou][ai]ches)$")
# Spanish and Portuguese plurals for which removing the final "s" does not give the singular.
_FOREIGN_PLURAL = re.compile(
    r"(iones|[cs]oes|idades|[aeiouc][dt]ores|[a-z]{2}[^cehms]ales|[a-z]{2}sales(?<!esales)|[aeiou]gens)$"
)
_PLAIN_IES = ("movies", "cookies", "ties", "calories", "sorties")
_ENGLISH_ENDING = re.compile(r"(tion|sion|ment|ity|[aeo]ry|[ae]nce|ncy|ship|hood|ness|ture)$")
# Common English nouns. A column name that ends in one of these is English, so English plural rules are safe for it.
_ENGLISH_NOUNS = frozenset(
    """
    account action address agent airline airport analysis app area article author bank batch bill bonus book booking
    branch brand browser building bus buyer campaign car card carrier case channel child city claim class client code
    color colour company contract country county coupon course customer date day dealer device diagnosis district
    doctor document domain driver drug email employee engine error event factory file flight folder game genre grade
    group guest host hotel hour invoice issue item job kind label language lesson level line link loan machine manager
    market match member merchant message method mode model module month name network node number offer office operator
    order origin owner package page part partner patient person phone place plan platform player policy port post
    postcode price product project provider purpose race reason region role room round route school season segment
    seller sensor server service shop site size song source state status step store student subject supplier tag task
    teacher team terminal test ticket title topic town track trip type unit user value valve vehicle vendor version
    video visit visitor ward warehouse week word worker year zone
    """.split()  # noqa: SIM905
)


def is_plural(noun: str) -> bool:
    last = noun.rsplit(" ", 1)[-1]
    return last in _IRREGULAR_PLURALS.values() or (last.endswith("s") and not last.endswith(("ss", "us", "is")))


def plural(noun: str) -> str:
    """Return the English plural of a noun. A noun with non-ASCII letters is returned unchanged.

    >>> plural("country"), plural("status"), plural("stock code"), plural("points"), plural("товар")
    ('countries', 'statuses', 'stock codes', 'points', 'товар')
    """
    start, space, last = noun.rpartition(" ")
    if is_plural(noun) or not last.isascii():
        return noun
    if last in _IRREGULAR_PLURALS:
        return start + space + _IRREGULAR_PLURALS[last]
    if last.endswith("sis"):
        return noun[:-2] + "es"
    if re.search(r"[^aeiou]y$", last):
        return noun[:-1] + "ies"
    return noun + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s")


def plural_if_sure(noun: str) -> str | None:
    """Return the plural of a noun that is known to be English, or is already plural. Otherwise return None.

    >>> plural_if_sure("stock code"), plural_if_sure("location"), plural_if_sure("artikel")
    ('stock codes', 'locations', None)
    """
    last = noun.rsplit(" ", 1)[-1]
    is_english = last in _ENGLISH_NOUNS or (last.isascii() and _ENGLISH_ENDING.search(last))
    return plural(noun) if is_english or is_plural(noun) else None


def singular(noun: str) -> str:
    """Return the singular of a noun, or the noun unchanged if its singular is uncertain.

    >>> singular("salaries"), singular("purchases"), singular("matches"), singular("people"), singular("acciones")
    ('salary', 'purchase', 'match', 'person', 'acciones')
    """
    return singular_if_sure(noun) or noun


def singular_if_sure(noun: str) -> str | None:
    """Return the singular of a noun, or None if the noun is not a plural or its singular is uncertain."""
    if qualified := re.fullmatch(r"(.+?)( (?:with|as) .+)", noun):
        return head + qualified[2] if (head := singular_if_sure(qualified[1])) else None
    start, space, last = noun.rpartition(" ")
    for one, many in _IRREGULAR_PLURALS.items():
        if last == many:
            return start + space + one
    if not is_plural(noun) or not last.isascii() or _FOREIGN_PLURAL.search(last):
        return None
    if _DOUBTFUL_PLURAL.search(last):
        known = _ENGLISH_NOUNS.intersection([last[:-1], last[:-2], f"{last[:-2]}is"])
        return start + space + min(known) if known else None
    if last.endswith("ies") and last not in _PLAIN_IES:
        return noun[:-3] + "y"
    return noun[:-2] if last.endswith(("sses", "xes", "ches", "shes")) else noun[:-1]
