"""Drift: changes in the features' distributions and in the model's accuracy since the fit."""
