"""Step 2 of the engine: find each row's window among the records of its entity."""
