"""Runs the engine on one hash partition (a bucket) of the keys at a time, on this machine's disk or on Spark."""
