"""SQL that joins each prediction row to its records in an event log, and aggregates them over time windows."""
