"""A text file's bytes in UTF-8."""

import math
import mmap
import re
import warnings

from plainfeat.errors import PlainfeatError, PlainfeatWarning

Content = bytes | mmap.mmap

# The first that fits is taken. A table has too little prose to choose by language: "5€" passes for Korean.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp932"]
# The library copies what it is given. A byte further on that doesn't fit is refused when the file is split.
SAMPLE_BYTES = 1 << 26


def as_utf8(content: Content, label: str) -> Content:
    """`content` itself if it is UTF-8 already."""
    from charset_normalizer import from_bytes

    # The sample ends with a line and has an even length, so that it splits no character.
    end = content.find(b"\n", SAMPLE_BYTES)
    sample = content[:] if end < 0 else content[: end + end % 2]
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    # A cell may be padded with zero bytes, but a header is not.
    if match is None or re.match(r"[^\r\n]*\x00", str(match)):
        raise PlainfeatError(
            f'{label} is not a text file in a known encoding. Save it as "CSV UTF-8", or give it the extension of its '
            "type: .parquet, .arrow or .xlsx."
        )
    if match.encoding == "utf_8":
        return content
    text = decode(content, match.encoding, label)
    # No file names its code page, and only a person can tell "Plzeň" from "Plzeò".
    if match.encoding != "utf_16" and (accent := re.search(r"[^\x00-\x7f]\w{0,20}", text)):
        word = re.split(r"\W", text[max(accent.start() - 20, 0) : accent.start()])[-1] + accent[0]
        message = (
            f'{label} is not UTF-8, so it is read as {match.encoding}, which gives text such as "{word}". '
            'If that is misspelt, save the file as "CSV UTF-8".'
        )
        warnings.warn(message, PlainfeatWarning, stacklevel=2)
    return text.encode()


def decode(content: Content, encoding: str, label: str) -> str:
    try:
        return str(content, encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise PlainfeatError(
            f"{label}, line {line}, is not {encoding} text like the rest. Save the file as UTF-8."
        ) from None
