"""What users call: thin facades that join the layers."""
