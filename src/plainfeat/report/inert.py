"""Escapes text from the user's data, so that HTML, Markdown or a spreadsheet can't treat it as code."""

import json
import re
from dataclasses import fields
from typing import Any

import polars as pl

from plainfeat.errors import printable

_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]|~$#!@]|(?<=\w):(?=//)|(?<=www)\.")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def markdown_text(text: str) -> str:
    r"""Escape text for Markdown.

    >>> print(markdown_text("a|b <i> *c*"))
    a\|b &lt;i&gt; \*c\*
    """
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text)).translate(str.maketrans(_ENTITIES))


def script_json(content: object) -> str:
    """Return JSON that is safe inside an HTML script element. A dataclass becomes a JSON object."""
    text = json.dumps(content, allow_nan=False, default=_fields_of, separators=(",", ":"))
    return text.translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&"})


def _fields_of(value: Any) -> dict[str, object]:
    """Return a dataclass's fields as a dict. `vars` is not used, because it would include cached properties."""
    return {field.name: getattr(value, field.name) for field in fields(value)}


def without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula. Numbers stay as they are."""
    return frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'${1}"))
