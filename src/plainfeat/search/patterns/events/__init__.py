"""Generators of candidate features that aggregate an event table."""
