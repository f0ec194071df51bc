"""Checks for leakage in a user's feature code, for drift since training, and for invalid prediction input."""
