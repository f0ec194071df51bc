"""Checks the rows and tables given to `predict` against summaries from the fit, to catch broken input."""
