"""Load a SavedModel with TensorFlow alone. Usage: serve.py FOLDER INPUTS.npy OUTPUTS.npz"""

import sys

import numpy as np
import tensorflow as tf

inputs = np.load(sys.argv[2])
if inputs.dtype.kind == "U":
    import tensorflow_text  # noqa: F401

    arguments = {"text": tf.constant(inputs.tolist())}
else:
    arguments = {"image": tf.constant(inputs)}
model = tf.saved_model.load(sys.argv[1])
outputs = {k: v.numpy() for k, v in model.signatures["serving_default"](**arguments).items()}
outputs["label"] = np.array([label.decode() for label in outputs["label"]])
assert "keras_selcurr" not in sys.modules
np.savez(sys.argv[3], **outputs)
