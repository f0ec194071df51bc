"""Writes features and models as SQL text. Throughout, `r` is the `Relation` in which an expression is computed."""
