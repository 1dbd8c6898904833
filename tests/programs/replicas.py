"""Train each objective on COUNT logical CPUs. Usage: replicas.py COUNT FOLDER"""

# ruff: noqa: E402
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

count, folder = int(sys.argv[1]), Path(sys.argv[2])
cpus = [tf.config.LogicalDeviceConfiguration()] * count
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], cpus)

import keras

import keras_selcurr
from keras_selcurr.data.job import NetworkJob, SplitInputs
from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.models.encodings import encoding_of
from keras_selcurr.runs.config.load import load_config
from keras_selcurr.training import devices
from keras_selcurr.training.fit import fit, new_network
from keras_selcurr.workflows.prepare import prepare

# The check is about the losses; batch statistics are per replica, as everywhere in Keras.
keras.layers.BatchNormalization.call = lambda self, inputs, training=None, mask=None: (
    inputs * self.gamma + self.beta
)
assert devices.strategy().num_replicas_in_sync == count
common = {
    "data": "digits",
    "body": "tests.bodies:tiny",
    "batch_size": 33,
    "coverage": 0.9,
    "training.max_steps": 4,
    "training.optimizer": "sgd",
    "training.learning_rate": 0.05,
    "objective.class_weights": "balanced",
    "model.l2": 0.01,
}
results = {}
guided = {"objective.teaching": 1, "curriculum.delay": 0.5, "training.averaging": 0.5}
muon = {"body": "tests.bodies:convolved", "training.optimizer": "muon"}
adamw = {"training.optimizer": "adamw", "training.learning_rate": 1e-3}
for method, own in (
    ("curriculum", guided),
    ("mccl-mcls", adamw | {"curriculum.admitted": 0.3}),
    ("sat", muon | {"objective.warmup": 0}),
    ("ranked", {"batch_size": 575}),  # so that examples come round again
):
    job = NetworkJob.of(prepare(load_config(None, {"method": method}, common | own)))
    difficulty = np.random.default_rng(0).random(len(job.splits.train))
    inputs = SplitInputs(job.splits.train.inputs, job.splits.validation.inputs)
    network = new_network(job, encoding_of(job.facts))
    history = fit(job, network, inputs, ExampleScores(difficulty, difficulty), folder / method)
    results[f"{method} loss"] = [history[0]["loss"], history[0]["val_loss"]]
    results[f"{method} weights"] = np.concatenate(
        [w.ravel() for w in network.classifier.get_weights()]
    )
x = np.random.default_rng(0).normal(size=(100, 4))
solved = keras_selcurr.train(data=(x, x[:, 0] > 0), out=folder / "solved", method="solved")
results["solved"] = solved.predict(x).confidence
# A body's pass: each device must have work, and read weights that lie on it.
encoder, used = network.encoder, set()
functions = dict(encoder._on_devices)
for device, function in functions.items():
    assert all(weight.device.endswith(device) for weight in function.captured_inputs)
    encoder._on_devices[device] = lambda x, own=function: used.add(x.device) or own(x)
results["features"] = encoder.encode(np.tile(inputs.train, (8, 1, 1, 1)), "")
assert len(used) == count
np.savez(folder / "results.npz", x=x, **results)
if count > 1:
    # As on a GPU, this run has stock dropout. Each replica notes its first masks.
    masks, drop = [], keras.layers.Dropout.call

    def noted(self, inputs, training=False):
        if training:
            mask = drop(self, tf.ones((8, 8)), training=True)
            tf.numpy_function(masks.append, [mask], [], stateful=True)
        return drop(self, inputs, training=training)

    keras.layers.Dropout.call = noted
    settings = {"speed.tuned_layers": False, "training.max_steps": 3}
    keras_selcurr.train(data="digits", out=folder / "run", method="selectivenet", settings=settings)
    with devices.strategy().scope():
        body = keras.Sequential([keras.Input((2,)), keras.layers.Dropout(0.5)])
        own = keras_selcurr.selective_net(body, 2)
        own.compile("sgd", {"selective": keras_selcurr.SelectiveLoss()})
    own.fit(np.ones((8, 2)), {"selective": np.zeros(8)}, batch_size=4, verbose=0)
    np.save(folder / "masks.npy", masks)
