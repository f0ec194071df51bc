"""Evaluates formulas over one row or one record at a time."""
