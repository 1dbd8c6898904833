"""Bodies and tokenizers. A body is a functional model of stock Keras layers."""
