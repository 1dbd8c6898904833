"""Inference: the float32 function behind the metrics, and its SavedModel."""
