"""Faster ways to train and serve, and every use of a private part of Keras or TensorFlow.

docs/speed.md has what each one gains. `speed.tuned_layers=false` switches off all but those whose
modules say that they are needed.
"""
