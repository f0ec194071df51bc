"""Reads files, frames and databases as typed Polars columns, and writes results."""
