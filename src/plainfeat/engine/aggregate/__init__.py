"""Step 3 of computing features: aggregate the records in each time window."""
