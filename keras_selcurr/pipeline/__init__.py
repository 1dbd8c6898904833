"""Prepare, train and calibrate in memory. The commands add locks, resuming and files."""
