"""Serving: tables are indexed once, and then rows are scored and records are added as they arrive."""
