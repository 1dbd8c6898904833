"""The checkpoints and results of the original SelectiveNet code."""
