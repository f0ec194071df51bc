"""Computes the values of feature definitions from tables, in memory."""
