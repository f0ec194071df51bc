"""Checks that a feature means what it should: leaks, drift, and logs that don't cover its windows."""
