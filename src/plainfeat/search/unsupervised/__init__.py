"""Unsupervised feature selection, for a search without a target."""
