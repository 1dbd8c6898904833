"""Metrics, selectors, thresholds, certificates and pacing, in NumPy."""
