"""Measures how close two texts are in meaning, as the cosine similarity of their embeddings."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import polars as pl

from plainfeat.definitions.text_models import TextModel
from plainfeat.engine.columns.values import Holds, common_height, series_of, stretched
from plainfeat.engine.formulas import embedding
from plainfeat.engine.formulas.operands import Operand
from plainfeat.kernels.threads import run_in_parts

# The most embeddings to cache. That is about 300 MB, and is enough for several text columns in a feature search.
_MOST_CACHED = 200_000
# Pairs of texts are compared in batches of this size, which limits the memory that their embeddings take.
_PAIRS_AT_ONCE = 4_096
# Similarities are rounded to this many decimal places. The embedding model uses float32, so more would be noise.
_DIGITS = 6


@lru_cache(maxsize=2)
def embeddings_of(model: TextModel) -> Callable[[str], embedding.Vector]:
    """Return a function that embeds a text with this model, and caches the most recently used vectors."""
    return lru_cache(_MOST_CACHED)(embedding.load_network(model))


def closeness(text: Operand, other: Operand, model: Operand) -> pl.Series:
    sides = {"first": text.holding(Holds.TEXT), "second": other.holding(Holds.TEXT)}
    height = common_height(*sides.values())
    rows = pl.DataFrame({name: stretched(side, height).str.strip_chars() for name, side in sides.items()})
    pairs = rows.filter(pl.col("first") != "", pl.col("second") != "").unique(maintain_order=True)
    embed, cosines = embeddings_of(TextModel.parse(model.setting)), [np.zeros(0)]
    for part in pairs.iter_slices(_PAIRS_AT_ONCE):
        texts = pl.concat(part.get_columns()).unique().to_list()
        vectors = dict(zip(texts, run_in_parts(embed, texts), strict=True))
        first, second = (np.array([vectors[text] for text in side], np.float64) for side in part)
        with np.errstate(all="ignore"):
            cosines.append((first * second).sum(axis=1) / np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1)))
    scored = pairs.with_columns(closeness=series_of(np.concatenate(cosines).round(_DIGITS)))
    return rows.join(scored, on=list(sides), how="left", maintain_order="left")["closeness"].alias("")
