"""Reads and writes tables in files, cloud storage and databases."""
