"""Code that is needed only to load files of older formats."""
