"""Checks for leakage in a user's feature function, for drift since the fit, and for broken input at predict."""
