"""Features that read as one sentence and use only what was known at prediction time."""
