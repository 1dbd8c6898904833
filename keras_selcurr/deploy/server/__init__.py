"""A model behind TensorFlow Serving's REST API."""
