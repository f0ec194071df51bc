"""Splits large data into buckets by a hash of the key, and computes one bucket at a time, on disk or Spark."""
