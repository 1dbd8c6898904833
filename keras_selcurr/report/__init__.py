"""Text, plots and pages. They draw what they are given, and compute no result."""
