"""A word in a text: 'Whether message mentions "refund"'."""

from collections.abc import Iterator

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.inference.columns.lexicon import STOP_WORDS
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.protocol import Pattern

_MOST_WORDS_TRIED = 300


class Mentions(Pattern):
    def seeds(self) -> Iterator[Candidate]:
        for profile in self.material.columns:
            if profile.kind is Kind.TEXT and profile.values.dtype == pl.String:
                for word in _common_words(profile):
                    yield Candidate(profile.feature.mentions(word).node, 1.5, topic=(profile.node, word))


def _common_words(profile: Profile) -> list[str]:
    """The words that the most texts hold, apart from those that nearly all do."""
    words = profile.values.str.to_lowercase().str.extract_all(r"[\p{L}\p{N}]+").list.unique().explode().drop_nulls()
    counts = words.alias("word").value_counts(name="texts")
    telling = counts.filter(
        pl.col("texts").is_between(FEWEST_ROWS, 0.9 * profile.values.count()),
        pl.col("word").str.contains(r"^\p{L}{3,}$") & ~pl.col("word").is_in(list(STOP_WORDS)),
    )
    return telling.sort("texts", "word", descending=[True, False])["word"].head(_MOST_WORDS_TRIED).to_list()
