"""Definitions and tables in, columns out."""
