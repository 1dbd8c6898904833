"""Reading: sources, tables and pictures, splits, near copies and caches."""
