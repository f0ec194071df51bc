"""Turns a feature's definition into an English description."""
