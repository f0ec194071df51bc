"""Runs the engine on one hash bucket of keys at a time: on this machine's disk, or on Spark."""
