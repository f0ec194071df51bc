"""Infers how the tables join, and when the records of each table become available."""
