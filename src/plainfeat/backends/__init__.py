"""The same definitions where the data lives: SQL text, partitions of Parquet files, and Spark."""
