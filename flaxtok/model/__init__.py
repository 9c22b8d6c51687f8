"""BERT in Flax NNX."""
