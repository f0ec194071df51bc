"""Brings the parsed content of a file in an older format up to the current one.

A field that is merely new needs no step: its default means what older files meant. A step is for a field that was
renamed, moved or dropped, or whose value for an older file depends on the rest of that file.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from plainfeat.storage.migrations import format_2, summaries

FORMAT_VERSION = 3

Content = dict[str, Any]
Step = Callable[[Content], None]

# By the version that they start from. Each changes the content in place.
_STEPS: dict[int, tuple[Step, ...]] = {
    1: (),
    2: (format_2.name_the_reading_rules, format_2.gather_the_question, summaries.gather_the_summaries),
}


def migrated(content: Content) -> Content:
    """The content given is left as it is, since the file's checksum is of that."""
    current = deepcopy(content) if content["format_version"] < FORMAT_VERSION else content
    for version in range(content["format_version"], FORMAT_VERSION):
        for step in _STEPS[version]:
            step(current)
        current["format_version"] = version + 1
    return current
