"""From per-example predictions to a verdict with honest uncertainty."""
