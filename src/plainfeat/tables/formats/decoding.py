"""A text file's bytes in UTF-8."""

import mmap
import re
import warnings

from plainfeat.errors import PlainfeatError, PlainfeatWarning

Content = bytes | mmap.mmap

_UTF_8, _UTF_16 = ["ascii", "utf-8", "utf-8-sig"], ["utf-16", "utf-16-le", "utf-16-be"]
# A table has too little prose to choose among more: "café" then passes for Russian, and "£" for Polish.
_CODE_PAGES = ["cp1252", "cp932", "gb18030", "cp949"]
# A byte further on that doesn't fit is refused when the file is split.
SAMPLE_BYTES = 1 << 26


def as_utf8(content: Content, label: str) -> Content:
    """`content` itself if it is UTF-8 already."""
    import chardet

    encoding = chardet.detect(
        content[:SAMPLE_BYTES],
        max_bytes=SAMPLE_BYTES,
        include_encodings=[*_UTF_8, *_UTF_16, *_CODE_PAGES],
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise PlainfeatError(
            f'{label} is not a text file in a known encoding. Save it as "CSV UTF-8", or give it the extension of its '
            "type: .parquet, .arrow or .xlsx."
        )
    if encoding in _UTF_8:
        return content
    text = decode(content, encoding, label)
    # No file names its code page, and only a person can tell "Plzeň" from "Plzeò".
    if encoding in _CODE_PAGES and (accent := re.search(r"[^\x00-\x7f]\w{0,20}", text)):
        word = re.split(r"\W", text[max(accent.start() - 20, 0) : accent.start()])[-1] + accent[0]
        message = (
            f'{label} is not UTF-8, so it is read as {encoding}, which gives text such as "{word}". '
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
