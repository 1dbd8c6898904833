"""From a source to examples that are read by index."""
