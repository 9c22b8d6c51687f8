"""Analyses of tokenizers and of trained models."""
