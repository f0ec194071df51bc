"""Computes the same definitions where the data is stored: as SQL, by partitions of Parquet files, or on Spark."""
