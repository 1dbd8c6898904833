"""A head on frozen features that is solved, not trained. NumPy and SciPy alone."""
