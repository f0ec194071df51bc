"""How much memory a call may work in, and the sizes that follow from it."""

import math
import os
import re

from plainfeat.errors import PlainfeatError

VARIABLE = "PLAINFEAT_MEMORY"
# Fixed, and not a share of the machine's, so that discovery takes the same sample everywhere.
DEFAULT = "2GB"
_UNITS = {"KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def memory_budget() -> int:
    """In bytes."""
    given = os.environ.get(VARIABLE, "").strip() or DEFAULT
    size = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT]B)", given.upper())
    if size is None or (budget := int(float(size[1]) * _UNITS[size[2]])) < _UNITS["KB"]:
        raise PlainfeatError(f'{VARIABLE} is an amount of memory such as "500MB" or "8GB"; got "{given}".')
    return budget


def chunk_rows(row_bytes: float) -> int:
    """How many rows to read at once. A few chunks are worked on at a time, and each is copied a few times.

    With a power of two the allocator wastes nothing on a column, which counts when all the results are kept.
    """
    return 1 << (max(int(memory_budget() / 24 / max(row_bytes, 8)), 1).bit_length() - 1)


def sample_bytes() -> int:
    """What a search's inputs may take as stored. It needs a few times as much to work in."""
    return memory_budget() // 4


def bucket_bytes() -> int:
    """The working memory of one bucket. Three are worked on at a time, and keys don't fall evenly."""
    return memory_budget() // 6


def bucket_count(size: float) -> int:
    return max(math.ceil(size / bucket_bytes()), 1)


def working_bytes(records: int, record_bytes: float, rows: int, row_bytes: float, results: int) -> float:
    """About what the engine needs: its inputs, a copy in the order of the keys, its indexes, and the results."""
    return records * (2 * record_bytes + 24) + rows * (2 * row_bytes + 100 + 8 * results)
