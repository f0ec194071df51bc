"""The package's error and warning classes, and shared text for their messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from plainfeat.thresholds import MOST_LISTED

# Matches terminal escape characters, line breaks, and the Unicode characters that change the direction of text.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Matches a URL's query string, which may hold a secret. Some libraries print it in percent-encoded form.
_QUERY = re.compile(r"""(\?|%3F)[\w-]+(=|%3D|&)\S*?(?=[.,:)"']*(\s|$))""")
# Matches the password or token part of a URL. The URL may have one slash after its scheme, because `Path` turns
# "https://" into "https:/".
_LOGIN = re.compile(r"(\w\w:[/\\]{1,2})[^\s:/\\]*:(?!\d+[/\\])\S*@|(https?:[/\\]{1,2})[^\s/\\]*@", re.IGNORECASE)


class PlainfeatError(ValueError):
    """An error that plainfeat raises on purpose. Its message says what is wrong, where, and what to do."""

    def __init__(self, message: str) -> None:
        # A message may quote a path, and the path may be a URL with a password, which must not be shown.
        super().__init__(without_secrets(message))


class PlainfeatWarning(UserWarning):
    """A warning about a problem in the input that does not make the result wrong."""


def printable(text: str) -> str:
    r"""Return the text with its control characters escaped, so that it is safe to print.

    >>> printable("red\x1b[31m\n")
    'red\\x1b[31m\\n'
    """
    return _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def without_secrets(text: str) -> str:
    """Return the text with passwords, tokens and query strings removed from any URL in it.

    >>> without_secrets("https://ana:p@ss@shop:8080/a.csv?sig=x%2F: not found")
    'https://shop:8080/a.csv: not found'
    """
    return _LOGIN.sub(r"\1\2", _QUERY.sub("", text))


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest choice for an unknown name, or else lists the choices.

    >>> did_you_mean("customer", ["customer_id", "amount"])
    'Did you mean "customer_id"?'
    """
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(name).casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    if not by_folded:
        return "There are none."
    listed = ", ".join(f'"{choice}"' for choice in list(by_folded.values())[:MOST_LISTED])
    return f"The choices are {listed}{', ...' if len(by_folded) > MOST_LISTED else '.'}"


def is_misspelt(name: str, choices: Iterable[str]) -> bool:
    """Return whether an unknown name is so close to one of the choices that it is probably a typing error.

    >>> is_misspelt("Visit", ["visits"]), is_misspelt("order_items", ["orders"])
    (True, False)
    """
    return bool(get_close_matches(name.casefold(), [choice.casefold() for choice in choices], n=1, cutoff=0.8))


def check_choice(what: str, given: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not among the choices. `what` says what was expected, as in "a unit of time"."""
    allowed = list(choices)
    if given not in allowed:
        raise PlainfeatError(f"{given!r} is not {what}. {did_you_mean(str(given), allowed)}")
