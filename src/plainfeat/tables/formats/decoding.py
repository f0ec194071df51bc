"""A text file's bytes in UTF-8."""

import math
import mmap
import re
import warnings

import numpy as np

from plainfeat.errors import PlainfeatError, PlainfeatWarning

Content = bytes | mmap.mmap

BLOCK_BYTES = 1 << 16
# One single-byte code page only: offered more, a detector takes "café" for Russian and "£" for Polish.
_WESTERN = ["utf_8", "cp1252"]
_EAST_ASIAN = [*_WESTERN, "cp932", "gb18030", "cp949"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be"]
# Accents and signs stand among Latin letters. The bytes of East Asian words stand together.
_EAST_ASIAN_WORD = re.compile(rb"[\x80-\xff]{3}|(?<![A-Za-z])[\x81-\xff]{2}(?![A-Za-z])|(\x83[@-~]){2}")


def as_utf8(content: Content, label: str) -> Content:
    """`content` itself if it is UTF-8 already."""
    sample, candidates = _evidence(content)
    if not sample:
        return content
    from charset_normalizer import from_bytes

    # A table looks like noise beside prose, so no candidate is dropped for that.
    matches = from_bytes(sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False)
    if any(match.encoding == "utf_8" for match in matches):
        return content
    if (best := matches.best()) is None:
        raise PlainfeatError(
            f"{label} is not a text file. Any other type needs its extension: .parquet, .arrow or .xlsx."
        )
    text = decode(content, best.encoding, label)
    if candidates is not _WIDE:
        _warn_of_code_page(text, best.encoding, label)
    return text.encode()


def _evidence(content: Content) -> tuple[bytes, list[str]]:
    """The bytes that show the encoding, and the encodings to choose among. NumpyColumn ASCII shows nothing."""
    head = content[:BLOCK_BYTES]
    # UTF-16 spells ASCII with a zero in every other byte.
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or head.count(0) > len(head) // 4:
        return content[: BLOCK_BYTES - 2 * (0xD8 <= max(head[-2:]) <= 0xDB)], _WIDE
    # The first accent may be a million lines down.
    every_byte, blocks = np.frombuffer(content, np.uint8), range(0, len(content), BLOCK_BYTES)
    start = next((start for start in blocks if every_byte[start : start + BLOCK_BYTES].max() > 127), len(content))
    lines = content[start : start + 2 * BLOCK_BYTES].splitlines()
    is_cut = start + 2 * BLOCK_BYTES < len(content)
    sample = b"\n".join(line for line in lines[: -1 if is_cut else None] if not line.isascii())
    return sample, _EAST_ASIAN if _EAST_ASIAN_WORD.search(sample) else _WESTERN


def _warn_of_code_page(text: str, encoding: str, label: str) -> None:
    """No file names its code page, and only a person can tell "Plzeň" from "Plzeò"."""
    if accent := re.search(r"[^\x00-\x7f]\w{0,20}", text):
        start = re.split(r"\W", text[max(accent.start() - 20, 0) : accent.start()])[-1]
        message = (
            f'{label} is not UTF-8, so it is read as {encoding}, which gives text such as "{start}{accent[0]}". '
            'If that is misspelt, save the file as "CSV UTF-8".'
        )
        warnings.warn(message, PlainfeatWarning, stacklevel=2)


def decode(content: Content, encoding: str, label: str) -> str:
    try:
        return str(content, encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise PlainfeatError(
            f"{label}, line {line}, is not {encoding} text like the rest. Save the file as UTF-8."
        ) from None
