"""Turns a text file, compressed or not, into UTF-8 bytes."""

import bz2
import gzip
import io
import lzma
import mmap
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.tables.sources import refusing
from plainfeat.thresholds import MOST_NAMED

Content = bytes | mmap.mmap

# Compression is recognised by a file's first bytes, because the extension of a download is unreliable.
_DECOMPRESS: dict[bytes, Callable[[Content], bytes]] = {
    b"\x1f\x8b\x08": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7z": lzma.decompress,
}


_UTF_8, _UTF_16 = ["ascii", "utf-8", "utf-8-sig"], ["utf-16", "utf-16-le", "utf-16-be"]
# The only legacy encodings that are considered. A table has too little text to choose reliably among more of them:
# "café" could be detected as Russian.
_CODE_PAGES = ["cp1252", "cp932", "gb18030", "cp949"]
# The encoding is detected from this many bytes at the start of a file. An invalid byte after them raises an error when
# the file is parsed.
SAMPLE_BYTES = 1 << 26


def unpacked_name(name: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", name)


def unpacked(path: Path) -> tuple[str, Content]:
    """Return the name and bytes of a file after decompression. An uncompressed file is memory-mapped."""
    with path.open("rb") as file:
        content: Content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.is_file() else file.read()
    if content[:3] == b"PK\x03":
        return _only_member(content, path.name)
    try:
        decompress = _DECOMPRESS.get(content[:3])
        return unpacked_name(path.name), decompress(content) if decompress else content
    except (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError):
        raise PlainfeatError(f"{path.name} is a damaged archive, perhaps cut short. Copy it again.") from None


def _only_member(content: Content, label: str) -> tuple[str, bytes]:
    failures = (EOFError, RuntimeError, zlib.error, zipfile.BadZipFile)
    with refusing(f"{label} can't be unpacked", "Copy it again, or unpack it.", *failures):
        archive = zipfile.ZipFile(io.BytesIO(content))
        files = (member.filename for member in archive.infolist() if not member.is_dir())
        # In a zip archive, macOS adds a hidden file for each real one. Ignore the hidden files.
        names = [name for name in files if not PurePosixPath(name).name.startswith(".")]
        if len(names) == 1:
            return names[0], archive.read(names[0])
    listed = f" ({', '.join(names[:MOST_NAMED])}{', ...' if len(names) > MOST_NAMED else ''})" if names else ""
    raise PlainfeatError(f"{label} holds {len(names)} files{listed}. Unpack it, and name the one to read.")


def as_utf8(content: Content, label: str) -> Content:
    """Detect the encoding and return the content in UTF-8. Content that is UTF-8 already is not copied."""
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
    # A legacy encoding can only be guessed, so the warning shows a decoded word that the user can check.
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
