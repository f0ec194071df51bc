"""Small phrases that more than one output uses."""

from plainfeat.definitions.nodes import Scalar
from plainfeat.definitions.wording.words import plural, value_words

SHOWN_DIGITS = 4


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


def shown_number(number: float) -> float:
    """Round to four significant digits, or to a whole number if that keeps more digits."""
    return float(round(number) if abs(number) >= 10 ** (SHOWN_DIGITS - 1) else f"{number:.{SHOWN_DIGITS}g}")


def shown_value(value: Scalar) -> str:
    """Format a value for a sentence.

    >>> shown_value(2 / 3), shown_value(123456.7), shown_value("Plus"), shown_value(None)
    ('0.6667', '123,457', '"Plus"', 'missing')
    """
    return value_words(shown_number(value) if isinstance(value, float) else value)
