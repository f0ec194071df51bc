"""Step 1 of computing features: parse and link the user's tables, and find when each value became available."""
