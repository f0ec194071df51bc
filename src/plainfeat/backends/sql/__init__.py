"""Features and models as one SELECT, for DuckDB, PostgreSQL and Spark SQL."""
