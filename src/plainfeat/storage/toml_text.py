"""Keys, values and comments as TOML spells them. The libraries that write TOML have no place for comments."""

import json
import re
import textwrap

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_COMMENT_WIDTH = 100


def toml_value(value: object) -> str:
    """Text that holds double quotes goes in single ones, so that a formula reads as it does in Python.

    >>> print(toml_value({"unit price": ['col("a")', "b", True, 1.5]}))
    { "unit price" = ['col("a")', "b", true, 1.5] }
    """
    match value:
        case dict():
            return f"{{ {', '.join(f'{dotted_key(key)} = {toml_value(item)}' for key, item in value.items())} }}"
        case list() | tuple():
            return f"[{', '.join(map(toml_value, value))}]"
        case str() if '"' in value and "'" not in value and value.isprintable():
            return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def dotted_key(*keys: str) -> str:
    return ".".join(key if _BARE_KEY.fullmatch(key) else toml_value(key) for key in keys)


def assignment(*keys: str, value: object) -> str:
    return f"{dotted_key(*keys)} = {toml_value(value)}"


def comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return [f"# {line}" for line in textwrap.wrap(printable, _COMMENT_WIDTH, break_long_words=False)]
