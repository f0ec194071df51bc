"""Step 3 of the engine: summarise the records of each window."""
