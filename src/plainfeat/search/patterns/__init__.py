"""The patterns, which are classes that generate candidate features.

Every subclass of `protocol.Pattern` in this package is found and used automatically, so none needs to be registered.
"""
