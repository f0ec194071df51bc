"""Text and labels."""

import json
from collections.abc import Iterable, Mapping
from typing import Self

from plainfeat.definitions.builders.feature import Definition, as_list, as_scalar
from plainfeat.definitions.columns import checked_levels
from plainfeat.definitions.rules import Binding, UnitRule, operation
from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL, TextModel
from plainfeat.errors import PlainfeatError


class Labels(Definition):
    # Text, matched literally

    @operation("{0} starts with {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def starts_with(self, prefix: str) -> Self:
        return self._of("starts_with", self, prefix)

    @operation("{0} contains {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def contains(self, text: str) -> Self:
        return self._of("contains", self, text)

    @operation("{0} mentions {1}", UnitRule.NONE, takes="text", binding=Binding.COMPARISON)
    def mentions(self, word: str) -> Self:
        """Whether the text holds this whole word or phrase, in any letter case."""
        if not isinstance(word, str) or not word.strip():
            raise PlainfeatError(f"mentions takes a word; got {word!r}.")
        return self._of("mentions", self, word)

    @operation("closeness in meaning of {0} to {1}", UnitRule.PLAIN, takes="text", missing="a text is blank")
    def closeness_to(self, other: object, model: str = DEFAULT_TEXT_MODEL) -> Self:
        """To a phrase or another text column: 1 is the same meaning, and about 0 unrelated. Needs the `text` extra."""
        return self._of("closeness_to", self, other, str(TextModel.parse(model)))

    # Labels. As text, a whole number has no decimals, and yes and no are "true" and "false".

    @operation("{0} and {1} together", UnitRule.NONE, takes="value")
    def together_with(self, other: object) -> Self:
        """One label for each pair, such as "lemon & large". A model gives each pair its own effect."""
        return self._of("together_with", self, other)

    @operation("{0}, separately for each {1}", UnitRule.FIRST, takes="value", keeps_missing=False)
    def for_each(self, group: object) -> Self:
        """A struct of this `value` and its `group`. A model gives each group its own line or curve."""
        return self._of("for_each", self, group)

    @operation("{0}, with a multiplier for each {1}", UnitRule.FIRST, takes="value", keeps_missing=False)
    def scaled_for_each(self, group: object) -> Self:
        """The same struct as `for_each`. A model gives it one curve, and a multiplier for each group."""
        return self._of("scaled_for_each", self, group)

    @operation("{0}, in order {ends}", "steps", takes="value", listed=True, missing="{0} is none of the listed values")
    def position_in(self, levels: Iterable[int | float | str]) -> Self:
        """1 for the first of `levels`, 2 for the second, and so on."""
        given = levels if isinstance(levels, set | frozenset) else list(map(as_scalar, as_list(levels, "position_in")))
        return self._of("position_in", self, *checked_levels(given))

    @operation("listed value for {0}, else {2}", UnitRule.NONE, takes="value", binding=Binding.CHOICE)
    def look_up(self, table: Mapping[str, float], otherwise: object = None) -> Self:
        """The number that `table` has for this label as text, and `otherwise` for a label that it lacks."""
        entries = {key: as_scalar(value) for key, value in table.items()} if isinstance(table, Mapping) else {0: None}
        if not all(isinstance(key, str) and isinstance(value, int | float) for key, value in entries.items()):
            raise PlainfeatError('look_up takes a mapping from text to numbers, such as {"small": 1, "large": 3}.')
        # As one constant, so that a table of thousands of entries is as quick to hash and compare as any other.
        written = json.dumps({key: value + 0.0 for key, value in entries.items()}, ensure_ascii=False, sort_keys=True)  # type: ignore[operator]
        return self._of("look_up", self, written, otherwise)
