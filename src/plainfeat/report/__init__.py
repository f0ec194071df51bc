"""Summarises a model, and presents the summary as terminal text, an HTML page, tables or notebook output."""
