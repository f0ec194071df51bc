"""Files and frames in, typed Polars out."""
