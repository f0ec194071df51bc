"""Finds how rows depend on each other, which decides how they are split for cross-validation and the holdout."""
