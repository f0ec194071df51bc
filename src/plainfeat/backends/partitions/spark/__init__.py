"""Computes features on Spark, one partition at a time. Only this package needs the optional `spark` extra."""
