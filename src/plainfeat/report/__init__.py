"""One summary of a model, and its forms: terminal text, an HTML page, tables for people, notebook display."""
