"""Writes features and models as SQL text.

Throughout this package, the argument `r` is the `Relation` (a table or subquery) in which an expression is evaluated.
"""
