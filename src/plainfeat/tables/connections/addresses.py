"""Recognises which of the user's inputs are databases, and removes passwords from database URLs."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.cloud import SCHEMES

_SCHEME = re.compile(r"(\w{2,})(\+\w+)?://")
# Matches a URL with an unescaped "@" in its password. Such a URL is refused, because part of the password would be read
# as the host name, sent in a DNS lookup, and shown in errors.
_STRAY_AT = re.compile(r"://[^:/]*:[^@]*@.*@|\?\w+=.*@")
_PASSWORD_SETTING = re.compile(r"(^|[\s;])(sslpassword|password|pwd)\s*=", re.IGNORECASE)
_SECRET_OPTION = re.compile("pass|pwd|secret|token|credential|private|api_?key|odbc_connect", re.IGNORECASE)


def is_address(text: str) -> bool:
    """Return whether the text is a database URL, or a connection string that contains a password.

    Such text must be kept secret.
    """
    match = _SCHEME.match(text)
    return match[1].lower() not in SCHEMES if match else bool(_PASSWORD_SETTING.search(text))


def is_database(given: object) -> bool:
    if isinstance(given, str | os.PathLike):
        return is_address(str(given)) or kind_of_file(given) is not None
    return library_of(given) is not None


def library_of(connection: object) -> str | None:
    """Return the name of the database library that a connection or engine belongs to, or None."""
    libraries = (base.__module__.lstrip("_").partition(".")[0] for base in type(connection).__mro__)
    return next((name for name in libraries if name in ("sqlite3", "duckdb", "psycopg", "sqlalchemy")), None)


def kind_of_file(given: str | os.PathLike[str]) -> str | None:
    """Return "sqlite" or "duckdb" for a database file, and None for any other path."""
    try:
        if not (path := Path(given).expanduser().resolve()).is_file() or path.stat().st_size == 0:
            return None
        # Let SQLite test the file first. Opening and closing it with Python's `open` would release any locks that this
        # process holds on the database.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
            return "sqlite" if os.access(path, os.R_OK) else None
        with path.open("rb") as file:
            return "duckdb" if file.read(12)[8:] == b"DUCK" else None
    except (OSError, ValueError, RuntimeError):
        return None
    return "sqlite"


def parsed(address: str) -> Any:
    import sqlalchemy

    if _STRAY_AT.search(address):
        raise PlainfeatError('The database\'s address has an "@" in its password or its options. Write that as %40.')
    try:
        return sqlalchemy.make_url(address)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise PlainfeatError("A database's address reads like postgresql://user@host:port/name.") from None


def secrets_in(url: Any) -> list[str]:
    options = (values for name, values in url.normalized_query.items() if _SECRET_OPTION.search(name))
    return [str(secret) for values in ([url.password], *options) for secret in values if secret]


def without_password(address: str) -> str:
    """Return a database URL without its password and its secret options.

    >>> without_password("postgresql://ana:secret@db/shop?sslpassword=secret&sslmode=require")
    'postgresql://ana@db/shop?sslmode=require'
    """
    url = parsed(address)
    secret_options = filter(_SECRET_OPTION.search, url.query)
    return str(url._replace(password=None).difference_update_query(secret_options).render_as_string())
