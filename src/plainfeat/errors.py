"""What plainfeat raises and warns with."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# More names than this make a message harder to read than the file's own header.
MOST_NAMES_LISTED = 12
# Terminal escapes, line breaks, and the marks that reorder text on a screen.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A query may be a signature. Libraries also quote it in escaped form.
_QUERY = re.compile(r"""(\?|%3F)[\w-]+(=|%3D|&)\S*?(?=[.,:)"']*(\s|$))""")
# A user with a password, or a token in their place. A `Path` keeps only one slash after the scheme.
_LOGIN = re.compile(r"(\w\w:[/\\]{1,2})[^\s:/\\]*:(?!\d+[/\\])\S*@|(https?:[/\\]{1,2})[^\s/\\]*@", re.IGNORECASE)


class PlainfeatError(ValueError):
    """A deliberate refusal. The message says what is wrong, where, and what to do."""

    def __init__(self, message: str) -> None:
        # Any message may quote a path, and any path may be an address.
        super().__init__(without_secrets(message))


class PlainfeatWarning(UserWarning):
    """Something the user should know about a result that is still right."""


def printable(text: str) -> str:
    r"""
    >>> printable("red\x1b[31m\n")
    'red\\x1b[31m\\n'
    """
    return _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def without_secrets(text: str) -> str:
    """An address can carry a password before its host, or a signature after its path.

    >>> without_secrets("https://ana:p@ss@shop:8080/a.csv?sig=x%2F: not found")
    'https://shop:8080/a.csv: not found'
    """
    return _LOGIN.sub(r"\1\2", _QUERY.sub("", text))


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """The closing sentence of an error about an unknown name.

    >>> did_you_mean("customer", ["customer_id", "amount"])
    'Did you mean "customer_id"?'
    """
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(name).casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[close[0]]}"?'
    if not by_folded:
        return "There are none."
    listed = ", ".join(f'"{choice}"' for choice in list(by_folded.values())[:MOST_NAMES_LISTED])
    return f"The choices are {listed}{', ...' if len(by_folded) > MOST_NAMES_LISTED else '.'}"


def is_misspelt(name: str, choices: Iterable[str]) -> bool:
    """Whether a name that is not among the choices is only a slip away from one.

    >>> is_misspelt("Visit", ["visits"]), is_misspelt("order_items", ["orders"])
    (True, False)
    """
    return bool(get_close_matches(name.casefold(), [choice.casefold() for choice in choices], n=1, cutoff=0.8))


def check_choice(what: str, given: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of a fixed set of words."""
    allowed = list(choices)
    if given not in allowed:
        raise PlainfeatError(f"{given!r} is not {what}. {did_you_mean(str(given), allowed)}")
