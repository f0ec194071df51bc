"""Infers how the tables join, and from when the records of each table are known."""
