"""Validates the arguments of `discover` and related functions, and turns them into the inputs of a search."""
