"""What each column is: its kind, its codes for a missing value, and whether a feature may read it."""
