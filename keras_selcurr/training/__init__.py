"""Batches, devices, optimizers, checkpoints and the call to `model.fit`."""
