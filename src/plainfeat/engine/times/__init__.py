"""Times as integers: clocks, time zones and the calendar."""
