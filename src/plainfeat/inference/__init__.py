"""Infers from the data what the user didn't declare: the schema, column kinds, labels, splits and leakage."""
