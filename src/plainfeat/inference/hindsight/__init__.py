"""Finds leakage: columns that hold information from after the prediction time. `review` runs every check."""
