"""Closeness in meaning between the rows' texts, and to the user's phrases. It is proposed only on request."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.lexicon import names_an_id
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.question import Meaning
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

_MOST_TEXTS_PAIRED = 8
_WORD = r"(?:^|\s)\p{L}{2,}(?:$|[\s\p{P}&&[^_-]])"
# A column is made of words if this share of its values hold one. Codes such as "AB-1041" don't.
_WORDED_SHARE = 0.8


def with_short_texts(profiles: Sequence[Profile]) -> list[Profile]:
    """Titles and names that hardly repeat look like ids, but they have a meaning."""
    return [
        replace(profile, kind=Kind.TEXT, left_out=None)
        if profile.kind is Kind.RECORD_ID and profile.table is None and _is_worded(profile)
        else profile
        for profile in profiles
    ]


class Closeness(Pattern):
    def seeds(self) -> list[Candidate]:
        meaning = self.material.steering.meaning
        return _closenesses(self.material.profiles, meaning) if meaning else []


def _closenesses(profiles: Sequence[Profile], meaning: Meaning) -> list[Candidate]:
    texts = [p for p in profiles if not p.left_out and (p.kind is Kind.TEXT or _is_worded(p))]
    texts.sort(key=lambda profile: profile.kind is not Kind.TEXT)
    # A few categories get an effect each anyway, so their closeness to a phrase says nothing new.
    varied = [profile for profile in texts if profile.kind is not Kind.CATEGORY] or texts
    found = [text.feature.closeness_to(phrase, meaning.model) for text in varied for phrase in meaning.phrases]
    found += [
        first.feature.closeness_to(second.feature, meaning.model)
        for first, second in combinations(texts[:_MOST_TEXTS_PAIRED], 2)
    ]
    if not found:
        has = f'only "{texts[0].name}"' if texts else "none"
        raise PlainfeatError(
            f"meaning compares two text columns, or one with a phrase, but the rows have {has}. Give phrases, as in "
            'meaning=["asks for a refund"], or declare a column as kind="text".'
        )
    return [Candidate(feature.node, 1.5, topic=feature.node) for feature in found]


def _is_worded(profile: Profile) -> bool:
    is_a_label = profile.declared or names_an_id(profile.name) or profile.levels
    if profile.values.dtype != pl.String or is_a_label or profile.distinct < 3:
        return False
    return bool(profile.values.drop_nulls().head(500).str.contains(_WORD).to_numpy().mean() >= _WORDED_SHARE)
