"""Brings the parsed content of a file in an older format up to the current one.

A new field needs no step, if its default gives the behaviour of older files. A step is for a field that was
renamed, moved or dropped, or whose value for an older file depends on the rest of that file.
"""

from copy import deepcopy
from dataclasses import fields
from typing import Any

from plainfeat.storage.fingerprints import digest_of
from plainfeat.storage.migrations.summaries import gather_the_summaries
from plainfeat.tables.readings import Reading

FORMAT_VERSION = 3

# Formats 1 and 2 read columns by older rules, called editions 1 and 2. Format 3 names each rule that differs.
_EXCEPTIONS = {
    1: ["own zone", "binary floats", "period starts", "offsets as UTC", "durations as times"],
    2: ["own zone"],
}


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content in the current format. The original is not changed, since its checksum is checked later."""
    if content["format_version"] == FORMAT_VERSION:
        return content
    # Formats 1 and 2 have the same structure. Each step changes the copy in place.
    current = deepcopy(content)
    for step in (_name_the_reading_rules, _gather_the_question, gather_the_summaries):
        step(current)
    return current | {"format_version": FORMAT_VERSION}


def _name_the_reading_rules(content: dict[str, Any]) -> None:
    """Replace each reading's edition number with the names of its rules, and update the reading's fingerprint.

    An edited reading matches no fingerprint in `frozen` and gets no new one, so the file is still refused.
    """
    frozen, defaults = content["frozen"], {field.name: field.default for field in fields(Reading)} | {"edition": 1}
    for owner, readings in content["readings"].items():
        for name, reading in readings.items():
            stated = {fact: value for fact, value in reading.items() if value not in (defaults.get(fact), [])}
            old = digest_of(("reading", owner, name, stated))
            stated.pop("edition", None)
            rules = [rule for rule in _EXCEPTIONS[reading.pop("edition", 1)] if rule != "own zone" or "zone" in stated]
            if rules:
                reading["exceptions"] = stated["exceptions"] = rules
            if old in frozen:
                frozen[digest_of(("reading", owner, name, stated))] = frozen.pop(old)


def _gather_the_question(content: dict[str, Any]) -> None:
    """Move the user's declarations and search options from `findings` to `question`."""
    if "question" not in content:
        return
    question, findings = content["question"], content["findings"]
    record = findings.get("record") or {}
    options = {key: record.pop(key) for key in list(record) if key not in ("looks", "unused")}
    question["tables"] = options.pop("tables", [])
    question["search"] = {key: value for key, value in options.items() if value is not None}
    question["search"]["monotone"] = findings.pop("monotone", {})
    if findings.get("learned") is None:
        # Format 1 says only which features the search chose. Any of those may hold a look-up table that was learned.
        findings["learned"] = [each["name"] for each in findings["features"] if each["chosen_in"] is not None]
