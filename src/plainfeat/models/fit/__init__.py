"""Fits the effects of the additive model to feature values and outcomes."""
