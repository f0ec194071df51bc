"""The patterns that generate candidates. Every subclass of `protocol.Pattern` in this package is used, unlisted."""
