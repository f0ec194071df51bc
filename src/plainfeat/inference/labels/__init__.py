"""Which rows have a label, and when each label was known."""
