"""Profiles tables of timed records, and finds and works around damage in them."""
