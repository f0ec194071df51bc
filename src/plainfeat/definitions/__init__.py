"""What a feature is: frozen nodes, windows, kinds, units and sentences. No data."""

# Importing the builders registers their operations and aggregates in `rules`.
from plainfeat.definitions.builders import aggregates, expressions, geometry

__all__ = ["aggregates", "expressions", "geometry"]
