"""Segmenters, whose cuts at morphemes guide a tokenizer's training."""
