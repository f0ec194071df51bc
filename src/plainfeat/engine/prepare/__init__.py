"""Step 1 of the engine: turn the user's tables into typed, linked logs that tell when each value became known."""
