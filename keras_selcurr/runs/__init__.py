"""Settings, the run folder, the formats of its files, and their migrations."""
