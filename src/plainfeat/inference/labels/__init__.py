"""Decides which rows have a label, and from when each label was known."""
