"""Columns of values, in NumPy or Polars, and integer codes for keys."""
