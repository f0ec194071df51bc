"""From format 2 to 3. These steps change a file's parsed content in place."""

from dataclasses import fields
from typing import Any

from plainfeat.storage.meanings import digest_of
from plainfeat.tables.readings import Reading

# Format 2 numbered the rules by which a column is read. Format 1 had the first edition, and no number.
_EXCEPTIONS = {
    1: ["own zone", "binary floats", "period starts", "offsets as UTC", "durations as times"],
    2: ["own zone"],
}


def name_the_reading_rules(content: dict[str, Any]) -> None:
    """A reading that was edited has no fingerprint in `frozen`, and gets none here, so it is still refused."""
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


def gather_the_question(content: dict[str, Any]) -> None:
    """The findings held the user's declarations and bans."""
    if "question" not in content:
        return
    question, findings = content["question"], content["findings"]
    record = findings.get("record") or {}
    options = {key: record.pop(key) for key in list(record) if key not in ("looks", "unused")}
    question["tables"] = options.pop("tables", [])
    question["search"] = {key: value for key, value in options.items() if value is not None}
    question["search"]["monotone"] = findings.pop("monotone", {})
    if findings.get("learned") is None:
        # Format 1 says only which features the search chose. Any of those may hold a learned table.
        findings["learned"] = [each["name"] for each in findings["features"] if each["chosen_in"] is not None]
