"""Serves live predictions: indexes the tables once, then predicts for new rows and accepts new records."""
