"""The public functions and classes that users call. They connect the package's lower layers."""
