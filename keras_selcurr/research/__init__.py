"""Sweeps, comparisons of runs, and the original SelectiveNet code's files."""
