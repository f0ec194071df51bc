"""Scorecards, which show the model as a table of points."""
