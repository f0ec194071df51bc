"""Converts the parsed content of a file in an older format to the current format.

A new field needs no conversion step if its default gives the behaviour of older files. A step is needed for a field
that was renamed, moved or dropped. It is also needed if a field's value for an older file depends on the rest of that
file.
"""

from copy import deepcopy
from dataclasses import fields
from typing import Any

from plainfeat.storage.fingerprints import digest_of
from plainfeat.storage.migrations.summaries import gather_the_summaries
from plainfeat.tables.readings import Reading

FORMAT_VERSION = 3

# File formats 1 and 2 identify their column-parsing rules by an edition number. Format 3 instead lists by name each
# rule that differs from the current rules. This maps each edition number to that list of names.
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
    """In each column's saved parsing settings, replace the `edition` number with the names of that edition's rules.

    `frozen` holds a hash of each column's settings. That hash is updated only if it matches the old settings. If
    someone edited the settings in the file, the hash stays wrong and the file is still refused.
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
        # Format 1 does not record which features were learned from the target, such as target encodings. So list every
        # feature that the search chose.
        findings["learned"] = [each["name"] for each in findings["features"] if each["chosen_in"] is not None]
