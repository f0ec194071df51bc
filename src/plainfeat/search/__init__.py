"""The feature search, which generates, screens, selects, groups and evaluates candidate features."""
