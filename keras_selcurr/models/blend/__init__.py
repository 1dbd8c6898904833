"""The default model: a blend of one or more views, weighted by their out-of-fold predictions.

A view is an estimator that is fitted in NumPy. Only `stock.py` needs Keras.
"""
