"""All that only files of older formats need. It runs when one is loaded."""
