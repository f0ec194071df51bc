"""Finds leakage in a user's own feature function."""
