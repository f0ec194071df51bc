"""Converts raw columns to numbers, times, flags and text."""
