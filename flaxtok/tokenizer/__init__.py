"""Normalization, tokenizer training, and encoding with word and character alignment."""
