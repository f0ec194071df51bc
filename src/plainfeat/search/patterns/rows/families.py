"""Row-wise aggregates of related columns: "Total of card debt and car debt", "Highest of bill 1 to bill 6"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from plainfeat.definitions.builders.expressions import Feature, average, highest, lowest
from plainfeat.definitions.columns import ADDITIVE_KINDS, Kind
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.unit_inference import unit_of
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import listed, name_words
from plainfeat.inference.columns.lexicon import BLANK_WORDS, PEOPLE_WORDS, stems
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.statistics import rank_correlation
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import WEAK_CORRELATION, Pattern
from plainfeat.search.patterns.rows.columns import as_it_is
from plainfeat.thresholds import (
    ALL_BUT_STRAYS,
    SMALL_SAMPLE,
    STRAY_SHARE,
)

# How many columns may be in a numbered series, such as `bill_1` to `bill_6`, and how many in any other sum. The limit
# for other sums is low, because their descriptions must name every column.
_SERIES_LENGTHS, _TOTAL_LENGTHS = range(3, 61), range(2, 7)
# Columns whose standard deviations differ by more than this factor are unlikely to share a unit.
_LIKE_SIZES = 30
_NUMBERED = re.compile(r"(\D*?)[\s_.-]*(\d{1,4})(\D*)")


class Families(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        for series in numbered_series(self.inputs.columns):
            yield from _across(series)
        yield from totals(self.inputs.columns)


def numbered_series(profiles: list[Profile]) -> list[list[Profile]]:
    """Return each series of numbered columns, such as `bill_1` to `bill_6`, that seem to measure the same thing."""
    by_stem: defaultdict[tuple[str, str], list[tuple[int, Profile]]] = defaultdict(list)
    for profile in profiles:
        match = _NUMBERED.fullmatch(profile.name) if isinstance(profile.node, Col) else None
        is_number = profile.is_ordered or (profile.kind is Kind.FLAG and profile.values.dtype.is_numeric())
        if match and is_number and profile.kind is not Kind.COORDINATE:
            by_stem[match[1], match[3]].append((int(match[2]), profile))
    found = []
    for stem, numbered in by_stem.items():
        series = [profile for _, profile in sorted(numbered, key=lambda pair: pair[0])]
        says_something = any(len(word) > 2 and word not in BLANK_WORDS for word in stems(" ".join(stem)))
        if says_something and len(series) in _SERIES_LENGTHS and _are_of_like_size(series):
            found.append(series)
    return found


def totals(profiles: list[Profile]) -> Iterator[Candidate]:
    """Yield a candidate for the sum of each set of related columns.

    Columns are related if their names share a start or an end, or if they count people ("adults" and "children").
    """
    families: defaultdict[tuple[str, ...], list[Profile]] = defaultdict(list)
    for profile in (p for p in profiles if p.is_quantity and isinstance(p.node, Col) and p.numbers.min() >= 0):
        if profile.kind in ADDITIVE_KINDS or not (profile.declared or profile.kind in (Kind.SHARE, Kind.COORDINATE)):
            words = name_words(profile.name)
            for size in range(1, len(words)) if not _NUMBERED.fullmatch(profile.name) else ():
                families["end", *words[-size:]].append(profile)
                families["start", *words[:size]].append(profile)
            if len(words) == 1 and profile.words & PEOPLE_WORDS:
                families["people", ""].append(profile)
    for (sort, *shared), family in families.items():
        has_its_whole = len({"total" in profile.words for profile in family}) > 1
        is_sound = len({unit_of(profile.node) for profile in family}) == 1 and not has_its_whole
        if len(family) in _TOTAL_LENGTHS and is_sound and _are_of_like_size(family):
            names = [phrase(profile.node).removeprefix("total ") for profile in family]
            if sort == "end" and len(family) > 2:
                names[:-1] = [" ".join(name.split()[: -len(shared)]) or name for name in names[:-1]]
            # The last word of a name usually says what is measured, so "card debt" and "car debt" make a natural total.
            # A shared first word, as in "card debt" and "card limit", is weaker evidence that the columns belong
            # together.
            is_named = sort != "start" and all(profile.kind in ADDITIVE_KINDS for profile in family)
            yield _of_family(_sum(family), f"Total of {listed(names)}", family, is_named=is_named)


def _across(series: list[Profile]) -> Iterator[Candidate]:
    features, span = [p.feature for p in series], f"{phrase(series[0].node)} to {phrase(series[-1].node)}"
    correlations = [
        rank_correlation(one.values[:SMALL_SAMPLE], other.values[:SMALL_SAMPLE]) for one, other in pairwise(series)
    ]
    adds_up = all(profile.kind in ADDITIVE_KINDS | {Kind.FLAG} for profile in series)
    if adds_up:
        yield _of_family(_sum(series), f"Total of {span}", series)
    if min(correlations) > WEAK_CORRELATION:
        yield _of_family(average(*features), f"Average of {span}", series, costs.TIE_BREAK)
        yield _of_family(highest(*features), f"Highest of {span}", series, costs.WORD)
        yield _of_family(lowest(*features), f"Lowest of {span}", series, costs.CLAUSE)
        if STRAY_SHARE < (series[0].numbers > 0).mean() < ALL_BUT_STRAYS:
            first, *rest = ((p.feature > 0).fill_null(False) if p.missing_share else p.feature > 0 for p in series)
            yield _of_family(sum(rest, first), f"How many of {span} are above 0", series, costs.PHRASE)


def _sum(family: list[Profile]) -> Feature:
    return sum((profile.feature for profile in family[1:]), family[0].feature)


def _of_family(
    feature: Feature, words: str, family: list[Profile], extra: float = 0, is_named: bool = True
) -> Candidate:
    """Return a candidate for a row-wise aggregate of the related columns in `family`.

    `is_named` is false if the columns' names give only weak evidence that the columns are related. The candidate then
    has a higher complexity cost, and must outperform the separate columns.
    """
    parts = () if is_named else tuple(map(as_it_is, family))
    cost = costs.NAMED_FORMULA + extra if is_named else costs.GUESSED + costs.CLAUSE
    return Candidate(feature.described(words).node, cost, parts=parts, origin=tuple(family))


def _are_of_like_size(family: list[Profile]) -> bool:
    spreads = [profile.numbers.std() for profile in family]
    return bool(max(spreads) < _LIKE_SIZES * min(spreads))
