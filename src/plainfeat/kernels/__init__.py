"""Loops over plain NumPy arrays, compiled by Numba."""
