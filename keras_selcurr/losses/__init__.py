"""Keras losses over logits, computed on the whole global batch."""
