"""How rows depend on each other, which decides how they are split for validation."""
