"""Each objective with its loss and its targets. Losses span the global batch."""
