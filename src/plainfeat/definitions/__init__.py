"""Defines features without any data: their expression trees, time windows, types, units and descriptions."""

# Importing these modules adds their operations and aggregate functions to the lookup tables in the `rules` module.
from plainfeat.definitions.builders import aggregates, expressions, geometry

__all__ = ["aggregates", "expressions", "geometry"]
