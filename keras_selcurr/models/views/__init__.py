"""A blend of views: cheap models of an input, weighted by their out-of-fold predictions.

Each is fitted in NumPy, and is a function of arrays that also runs as a Keras layer.
"""
