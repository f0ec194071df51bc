"""How much memory a call may work in, and the sizes that follow from it."""

import os
import re

from plainfeat.errors import PlainfeatError

VARIABLE = "PLAINFEAT_MEMORY"
# The default is not a share of the machine's memory, so that discovery takes the same sample on every machine.
DEFAULT = "2GB"
_UNITS = {"KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def memory_budget() -> int:
    """Return the budget in bytes."""
    given = os.environ.get(VARIABLE, "").strip() or DEFAULT
    size = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT]B)", given.upper())
    if size is None or (budget := int(float(size[1]) * _UNITS[size[2]])) < _UNITS["KB"]:
        raise PlainfeatError(f'{VARIABLE} is an amount of memory such as "500MB" or "8GB"; got "{given}".')
    return budget


def chunk_bytes() -> int:
    """Return how much of a table to read at once. A few chunks are in use at a time, and each is copied a few times."""
    return memory_budget() // 24


def chunk_rows(row_bytes: float) -> int:
    """Return the rows in a chunk. It is a power of two, so that the allocator wastes no memory on a column."""
    return 1 << (max(int(chunk_bytes() / max(row_bytes, 8)), 1).bit_length() - 1)


def sample_bytes() -> int:
    """Return the stored size that the search's inputs may have. The search needs a few times as much to work in."""
    return memory_budget() // 4


def bucket_bytes() -> int:
    """Return the working memory of one bucket. Three are in use at a time, and keys don't fall evenly."""
    return memory_budget() // 6


def record_memory(stored_bytes: float) -> float:
    """Estimate the engine's memory for one record: the record, a copy in the order of the keys, and indexes."""
    return 2 * stored_bytes + 24


def row_memory(stored_bytes: float, results: int) -> float:
    """Estimate the engine's memory for one row: the row, a copy in the order of the keys, indexes and results."""
    return 2 * stored_bytes + 100 + 8 * results
