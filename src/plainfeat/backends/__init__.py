"""Computes features where the data is stored: as SQL, in partitions of Parquet files, or on Spark."""
