"""The classes and functions that users call to write the definition of a feature."""
