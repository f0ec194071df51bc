"""Generators of candidate features from the columns of the main table and its lookup tables."""
