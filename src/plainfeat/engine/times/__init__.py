"""Works with times as integers: resolution, time zones and calendar arithmetic."""
