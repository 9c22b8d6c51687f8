from tests.tokenizer.fixtures import random_model, sample, sample_lines, trained

__all__ = ["random_model", "sample", "sample_lines", "trained"]
