"""Settings, method presets and recipes."""
