"""Runs the search and the fit for a user's request, and assembles the model from the results."""
