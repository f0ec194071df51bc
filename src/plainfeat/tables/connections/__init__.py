"""Read-only connections to databases. Each shows a snapshot: the database as it was at one moment."""
