"""Train the building blocks on JAX, in a process that cannot import TensorFlow."""

import os
import sys

os.environ["KERAS_BACKEND"] = "jax"
sys.modules["tensorflow"] = None

import keras  # noqa: E402
from sklearn.datasets import load_digits  # noqa: E402

import keras_selcurr as ks  # noqa: E402

x, y = load_digits(return_X_y=True)
x = (x / 16).astype("float32")
keras.utils.set_random_seed(0)
model = ks.selective_net(keras.Sequential([keras.Input((64,)), keras.layers.Dense(64, "relu")]), 10)
losses = {"selective": ks.SelectiveLoss(0.8), "auxiliary": ks.ConfidenceAwareLoss(0.1)}
model.compile(keras.optimizers.Adam(0.01), loss=losses)
model.fit(ks.CoverageCurriculum(x, y, ks.mcd_difficulty(x, y, 8)), epochs=10, verbose=0)
masked = ks.ConfidenceCurriculum(x, y, y / 9, mask_epochs=1, outputs=tuple(losses))
model.fit(masked, epochs=2, verbose=0)
print(keras.backend.backend(), (model.predict(x, verbose=0)["auxiliary"].argmax(1) == y).mean())
