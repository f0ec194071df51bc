"""The model file and the project file."""
