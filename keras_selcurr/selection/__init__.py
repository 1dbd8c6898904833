"""The selective model: its selectors, its rules and its metrics. No TensorFlow."""
