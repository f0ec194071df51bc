"""Reads a model file or a project file, and shortens quotations from it for error messages."""

from pathlib import Path

from plainfeat.errors import PlainfeatError

# An error message quotes at most this many characters of a file. A learned lookup table could fill the screen.
_LONGEST_QUOTE = 300


def read_bytes(path: Path, what: str, largest_bytes: int) -> bytes:
    """Return the file's content. Refuse a file above `largest_bytes`, since parsing it could exhaust memory."""
    try:
        if path.stat().st_size > largest_bytes:
            raise PlainfeatError(f"{path.name} is not a {what}: those are under {largest_bytes // 10**6} MB.")
        return path.read_bytes()
    except OSError as error:
        raise PlainfeatError(f"Can't read the {what} {path}: {error.strerror}.") from None


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 3]}..."
