"""Train tokenizers and BERTs in JAX, and find out which tokenizer is better."""

__version__ = "0.1.0"
