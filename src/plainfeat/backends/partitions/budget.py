"""The memory budget, and the sizes of chunks, samples and buckets that are derived from it."""

import os
import re

from plainfeat.errors import PlainfeatError

VARIABLE = "PLAINFEAT_MEMORY"
# The default memory budget. It doesn't depend on the machine, so that `discover` takes the same sample everywhere.
DEFAULT = "2GB"
_UNITS = {"KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}


def memory_budget() -> int:
    given = os.environ.get(VARIABLE, "").strip() or DEFAULT
    size = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT]B)", given.upper())
    if size is None or (budget := int(float(size[1]) * _UNITS[size[2]])) < _UNITS["KB"]:
        raise PlainfeatError(f'{VARIABLE} is an amount of memory such as "500MB" or "8GB"; got "{given}".')
    return budget


def chunk_bytes() -> int:
    """Return how many bytes of a table to read at once, as one chunk.

    This is a small part of the budget, because several chunks are in memory at a time, and each is copied a few times.
    """
    return memory_budget() // 24


def chunk_rows(row_bytes: float) -> int:
    """Return the rows per chunk. The number is a power of two, so that the memory allocator wastes no space."""
    return 1 << (max(int(chunk_bytes() / max(row_bytes, 8)), 1).bit_length() - 1)


def sample_bytes() -> int:
    """Return the most bytes of data that the feature search may load.

    This is only a part of the memory budget, because the search needs a few times as much memory to run.
    """
    return memory_budget() // 4


def bucket_bytes() -> int:
    """Return how many bytes of working memory one hash bucket of the data may use.

    This is a small part of the budget, because three buckets are processed at a time, and some are larger than average.
    """
    return memory_budget() // 6


def record_memory(stored_bytes: float) -> float:
    """Estimate the bytes needed for one log record: the record, a sorted copy of it, and its index entries."""
    return 2 * stored_bytes + 24


def row_memory(stored_bytes: float, results: int) -> float:
    """Estimate the bytes needed for one prediction row: the row, a sorted copy, index entries and output values."""
    return 2 * stored_bytes + 100 + 8 * results
