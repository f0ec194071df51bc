"""Finding features: propose, screen, select, group, evaluate."""
