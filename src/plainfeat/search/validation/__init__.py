"""Splits the rows into a holdout and cross-validation folds, without leakage across time or entities."""
