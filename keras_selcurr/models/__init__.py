"""Bodies and heads, as functional models of stock Keras layers."""
