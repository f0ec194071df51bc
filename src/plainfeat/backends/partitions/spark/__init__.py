"""Runs the partitioned engine on Spark. Only this folder needs the `spark` extra."""
