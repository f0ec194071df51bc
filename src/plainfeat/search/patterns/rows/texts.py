"""Features of text columns: whether a text mentions a word, and the semantic similarity of two texts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.lexicon import STOP_WORDS, is_id_name
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.models.question import EmbeddingOptions
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import MOST_PARTNERS, Pattern
from plainfeat.thresholds import (
    LARGE_MAJORITY,
)

_COST = costs.COLUMN + costs.PHRASE
_WORD = r"(?:^|\s)\p{L}{2,}(?:$|[\s\p{P}&&[^_-]])"
# A column is natural language if at least this share of its values contain a word (not a code such as "AB-1041").
_WORDED_SHARE = 0.8
_MOST_WORDS_TRIED = 300


def with_short_texts(profiles: Sequence[Profile]) -> list[Profile]:
    """Return the column profiles, with short texts such as titles and names marked as text instead of as ids.

    Such columns look like ids because their values rarely repeat, but their words have a meaning.
    """
    return [
        replace(profile, kind=Kind.TEXT, left_out=None)
        if profile.kind is Kind.RECORD_ID and profile.table is None and _is_worded(profile)
        else profile
        for profile in profiles
    ]


class Closeness(Pattern):
    """The semantic similarity of two texts, or of a text and a phrase. It is proposed only on request."""

    def seeds(self) -> list[Candidate]:
        meaning = self.inputs.steering.meaning
        return _closenesses(self.inputs.profiles, meaning) if meaning else []


def _closenesses(profiles: Sequence[Profile], meaning: EmbeddingOptions) -> list[Candidate]:
    texts = [p for p in profiles if not p.left_out and (p.kind is Kind.TEXT or _is_worded(p))]
    texts.sort(key=lambda profile: profile.kind is not Kind.TEXT)
    # The model fits a separate effect for each value of a categorical column, so similarity to a phrase adds nothing.
    varied = [profile for profile in texts if profile.kind is not Kind.CATEGORY] or texts
    found = [text.feature.closeness_to(phrase, meaning.model) for text in varied for phrase in meaning.phrases]
    found += [
        first.feature.closeness_to(second.feature, meaning.model)
        for first, second in combinations(texts[:MOST_PARTNERS], 2)
    ]
    if not found:
        has = f'only "{texts[0].name}"' if texts else "none"
        raise PlainfeatError(
            f"meaning compares two text columns, or one with a phrase, but the rows have {has}. Give phrases, as in "
            'meaning=["asks for a refund"], or declare a column as kind="text".'
        )
    return [Candidate(feature.node, _COST, topic=feature.node) for feature in found]


def _is_worded(profile: Profile) -> bool:
    is_a_label = profile.declared or is_id_name(profile.name) or profile.levels
    if profile.values.dtype != pl.String or is_a_label or profile.distinct < 3:
        return False
    return bool(profile.values.drop_nulls().head(500).str.contains(_WORD).to_numpy().mean() >= _WORDED_SHARE)


class Mentions(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        for profile in self.inputs.columns:
            if profile.kind is Kind.TEXT and profile.values.dtype == pl.String:
                for word in _common_words(profile):
                    yield Candidate(profile.feature.mentions(word).node, _COST, topic=(profile.node, word))


def _common_words(profile: Profile) -> list[str]:
    """Return the most common words in a text column. Skip stop words, and words that are in nearly every row."""
    words = profile.values.str.to_lowercase().str.extract_all(r"[\p{L}\p{N}]+").list.unique().explode().drop_nulls()
    counts = words.alias("word").value_counts(name="texts")
    telling = counts.filter(
        pl.col("texts").is_between(FEWEST_ROWS, LARGE_MAJORITY * profile.values.count()),
        pl.col("word").str.contains(r"^\p{L}{3,}$") & ~pl.col("word").is_in(list(STOP_WORDS)),
    )
    return telling.sort("texts", "word", descending=[True, False])["word"].head(_MOST_WORDS_TRIED).to_list()
