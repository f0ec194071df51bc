"""Translates row-level formulas to SQL. Aggregates are handled elsewhere."""
