"""Profiles event logs, and detects and handles data faults in them, such as outages and duplicate loads."""
