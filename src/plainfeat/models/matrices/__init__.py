"""Turns features into a matrix for the user's own model."""
