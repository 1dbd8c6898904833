"""Our SavedModel beside `model.export` and `model.predict` of the same untrained network.

Usage: serving [BODY]...    A server picks its own kernels, so both choices are timed.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import contestants
from common.rounds import Report, race, show

ROUNDS = 5


def calls(body: str, onednn: bool, report: Report) -> None:
    """Seconds of ours and of the stock export at batch 128, then of ours and `predict` at 1."""
    contestants.start_stock(onednn)
    import keras
    import tensorflow as tf

    from keras_selcurr.deploy import write_export
    from keras_selcurr.selection.model import SelectiveModel
    from keras_selcurr.selection.rules.rule import Rule

    job = contestants.image_job({"body": body}, 128)
    network = contestants.untrained(job)
    model = network.classifier
    # TensorFlow would drop an untrained network's zero offsets and unit scales.
    random = np.random.default_rng(0)
    model.set_weights(
        [w + random.uniform(0, 0.1, w.shape) * (w.ndim == 1) for w in model.get_weights()]
    )
    with tempfile.TemporaryDirectory() as folder:
        write_export(SelectiveModel(network, "head", Rule(0.0)), Path(folder, "ours"))
        model.export(f"{folder}/stock", verbose=False)
        loaded = [tf.saved_model.load(f"{folder}/{name}") for name in ("ours", "stock")]
    ours, stock = (each.signatures["serving_default"] for each in loaded)
    pixels = tf.constant(job.splits.train.inputs[:])
    floats = keras.ops.cast(pixels, "float32")
    timings = [
        (partial(ours, pixels), 1 if body == "vgg16" else 4),
        (partial(stock, floats), 1 if body == "vgg16" else 4),
        (partial(ours, pixels[:1]), 20),
        (partial(model.predict, np.asarray(floats[:1]), verbose=0), 5),
    ]
    for call, _ in timings:
        contestants.timed(call, 3)
    while True:
        report([contestants.timed(call, repeats) for call, repeats in timings])


if __name__ == "__main__":
    for body in sys.argv[1:] or ["cnn", "vgg16"]:
        kernels = {"TensorFlow's defaults": False, "oneDNN on": True}
        results = race({name: partial(calls, body, on) for name, on in kernels.items()}, ROUNDS)
        for name, seconds in results.items():
            ours, stock, single, predict = seconds.T
            show(f"{body}, {name}: images a second at batch 128", 128 / ours, 0)
            show("  times the stock export", stock / ours)
            show("  milliseconds at batch 1", 1000 * single, 1)
            show("  times model.predict", predict / single, 1)
