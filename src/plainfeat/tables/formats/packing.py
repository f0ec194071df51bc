"""A file's bytes, out of any compression."""

import bz2
import gzip
import io
import lzma
import mmap
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.decoding import Content
from plainfeat.tables.sources import first_line

# By a file's first bytes, since a download may keep or lose its extension whether or not it was unpacked.
_DECOMPRESS: dict[bytes, Callable[[Content], bytes]] = {
    b"\x1f\x8b\x08": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7z": lzma.decompress,
}


def unpacked_name(name: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", name)


def unpacked(path: Path) -> tuple[str, Content]:
    """The name and bytes of the file, or of the one that it packs. A plain file is mapped, not read."""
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
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = (member.filename for member in archive.infolist() if not member.is_dir())
            # macOS adds a hidden file for each real one.
            names = [name for name in files if not PurePosixPath(name).name.startswith(".")]
            if len(names) == 1:
                return names[0], archive.read(names[0])
    except (EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise PlainfeatError(f"{label} can't be unpacked: {first_line(error)}. Copy it again, or unpack it.") from None
    listed = f" ({', '.join(names[:3])}{', ...' if len(names) > 3 else ''})" if names else ""
    raise PlainfeatError(f"{label} holds {len(names)} files{listed}. Unpack it, and name the one to read.")
