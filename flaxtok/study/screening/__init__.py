"""Ranks a study's tokenizers by linear models, without any pretraining."""
