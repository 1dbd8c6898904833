"""The gate, which refuses inputs that are unlike the training data."""
