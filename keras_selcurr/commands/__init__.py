"""What each command does: the pipeline, with a run folder's locking, resuming and storing."""
