"""Text as fixed-length rows: the token store, row packing and masking."""
