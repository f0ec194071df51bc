"""Infers each column's kind and sentinel values, and whether a feature may read the column."""
