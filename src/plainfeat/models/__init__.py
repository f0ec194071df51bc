"""The additive model: its feature effects, and how it is fitted, evaluated and explained."""
