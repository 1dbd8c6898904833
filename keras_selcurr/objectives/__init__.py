"""Each objective with its head, its loss and its targets. Losses span the global batch."""
