"""The summary as one HTML page."""

from html import escape

from plainfeat.report.summary import Summary
from plainfeat.report.terminal import as_text


def as_page(summary: Summary, note: str | None = None) -> str:
    return f'<!doctype html><meta charset="utf-8"><p>{escape(note or "")}</p><pre>{escape(as_text(summary, 100))}</pre>'
