"""The run folder and the formats of its files."""
