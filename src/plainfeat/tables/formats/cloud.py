"""Files at a URL such as s3://bucket/orders.parquet. Polars transfers the bytes and finds the credentials."""

import io
import os
import re

import polars as pl

from plainfeat.errors import PlainfeatError

SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss", "adl", "http", "https")
# Matches a URL. One slash after the scheme is enough, because `Path` turns "s3://" into "s3:/". The scheme needs at
# least two letters, because a single letter, as in "C:", is a Windows drive.
_ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]{1,2}(.*)", re.DOTALL)


def address_of(given: str | os.PathLike[str]) -> str | None:
    """Return the path as a URL, or None if it is a local path.

    >>> from pathlib import Path
    >>> address_of(Path("s3://shop/orders.parquet")), address_of("C:/shop/orders.parquet")
    ('s3://shop/orders.parquet', None)
    """
    if (match := _ADDRESS.fullmatch(os.fspath(given))) is None:
        return None
    if (scheme := match[1].lower()) not in SCHEMES:
        raise PlainfeatError(
            f"{scheme}:// is not a kind of address that holds tables. Give a local path, or an address that starts "
            "with s3://, gs://, az://, abfss:// or https://."
        )
    return f"{scheme}://{match[2].replace(os.sep, '/')}"


def fetch_text(address: str) -> bytes:
    """Download a UTF-8 text file, which may be gzipped."""
    content = io.BytesIO()
    pl.scan_lines(address, glob=False).sink_csv(content, include_header=False, quote_style="never")
    return content.getvalue()


def list_parquet(pattern: str) -> list[str]:
    """Return the URLs of the files that match a pattern, leaving out hidden files such as checksums."""
    files = pl.scan_parquet(
        pattern,
        hidden_file_prefix=[".", "_"],
        hive_partitioning=False,
        schema={},
        extra_columns="ignore",
        include_file_paths="address",
    )
    return sorted(files.unique().collect(engine="streaming").to_series())


def has_files(pattern: str) -> bool:
    """Return whether any text file matches the pattern."""
    try:
        return not pl.scan_lines(pattern).head(1).collect().is_empty()
    except pl.exceptions.ComputeError:
        return False
