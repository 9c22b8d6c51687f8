"""A study: its description, its plan of stages, its statistics and its report."""
