"""Makes column names that LightGBM, XGBoost and SQL all accept without quotes, in any alphabet."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count

# PostgreSQL truncates a name to this many bytes.
_MOST_BYTES = 63
# Signs that tell values apart, such as "<5" from ">5" and "A+" from "A".
_SIGNS = {"<=": "le", ">=": "ge", "≤": "le", "≥": "ge", "<": "lt", ">": "gt", "+": "plus", "%": "pct"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_MINUS = re.compile(r"(?<!\w)-(?=\d)")
# The words that DuckDB or PostgreSQL would not read as a column's name without quotes.
_RESERVED_WORDS = """
all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check collate
collation column columns concurrently constraint create cross current_catalog current_date current_role current_schema
current_time current_timestamp current_user default deferrable desc describe distinct do else end except false fetch for
foreign freeze from full generated glob grant group having ilike in initially inner intersect into is isnull join lambda
lateral leading left like limit localtime localtimestamp map natural not notnull null offset on only or order outer
overlaps pivot pivot_longer pivot_wider placing positional primary qualify references returning right select semi
session_user show similar some struct summarize symmetric system_user table tablesample then to trailing true try_cast
tuple union unique unpack unpivot user using variadic verbose when where window with
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())


def safe_names(labels: Sequence[str]) -> list[str]:
    """Return a name of letters, digits and underscores for each label. No two are alike, even ignoring case.

    Where two names would clash, a label that is already safe keeps its name.

    >>> safe_names(["city=Reno, NV", "city=reno nv", "age=<5", "order", "7 day total", "都市=東京"])
    ['city_Reno_NV', 'city_reno_nv_2', 'age_lt_5', 'order_', '_7_day_total', '都市_東京']
    """
    stems, taken = list(map(_identifier, labels)), set[str]()
    names = list(stems)
    for place in sorted(range(len(labels)), key=lambda place: stems[place] != labels[place]):
        tries = (_truncated(stems[place], f"_{number}" if number > 1 else "") for number in count(1))
        names[place] = next(name for name in tries if _folded(name) not in taken)
        taken.add(_folded(names[place]))
    return names


def _identifier(label: str) -> str:
    spelled = _SIGN.sub(lambda sign: f" {_SIGNS[sign[0]]} ", _MINUS.sub(" minus ", label))
    # In many scripts, vowels and accents are combining marks.
    kept = "".join(mark if mark == "_" or unicodedata.category(mark)[0] in "LMN" else " " for mark in spelled)
    name = "_".join(kept.split()) or "_"
    if unicodedata.category(name[0])[0] in "MN":
        return f"_{name}"
    return f"{name}_" if name.lower() in _RESERVED else name


def _truncated(stem: str, ending: str) -> str:
    return stem.encode()[: _MOST_BYTES - len(ending)].decode(errors="ignore") + ending


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).upper().casefold()
