"""Formats counts, percentages and values for the reports."""

from plainfeat.definitions.nodes import Scalar
from plainfeat.definitions.wording.words import value_words

SHOWN_DIGITS = 4


def shown_number(number: float) -> float:
    """Round to four significant digits, or to a whole number if that keeps more digits."""
    return float(round(number) if abs(number) >= 10 ** (SHOWN_DIGITS - 1) else f"{number:.{SHOWN_DIGITS}g}")


def shown_value(value: Scalar) -> str:
    """Format a value for a sentence.

    >>> shown_value(2 / 3), shown_value(123456.7), shown_value("Plus"), shown_value(None)
    ('0.6667', '123,457', '"Plus"', 'missing')
    """
    return value_words(shown_number(value) if isinstance(value, float) else value)
