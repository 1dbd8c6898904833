"""From raw inputs to logits: a Keras network, or anyone's estimator."""
