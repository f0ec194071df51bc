"""Step 2 of computing features: for each prediction row, find its entity's records in each time window."""
