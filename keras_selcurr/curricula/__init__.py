"""Keras Sequences whose batches follow from (seed, step) alone."""
