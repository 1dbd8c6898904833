"""A finished run's predictions on another source."""

import os
from typing import Any

import numpy as np

from keras_selcurr import files
from keras_selcurr.config.load import source_name
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.sources import declared_or_all, read_matching
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.serving.network import Network
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.tuning import Tuning


def read_new_data(run: RunFolder, source: str | os.PathLike[str], split: str) -> Examples:
    """The source's `split` where it declares one, and otherwise every row."""
    facts, settings = run.facts(), run.config().data
    examples = read_matching(
        source_name(source), settings, facts.kind, facts.classes, facts.image_shape
    )
    return declared_or_all(examples, split)


def was_trained_on(run: RunFolder, examples: Examples) -> np.ndarray:
    if not run.trained_file.exists():  # imported without data
        return np.zeros(len(examples), bool)
    return np.isin(examples.hashes, files.read_arrays(run.trained_file)["hashes"])


def stored_tuning(metrics: dict[str, Any]) -> Tuning:
    return Tuning(metrics["temperature"], metrics["pnorm_power"])


def predict_new_data(run: RunFolder, network: Network, examples: Examples) -> Predictions:
    outputs = network.outputs(examples, "Predicting")
    return network.predictions(examples, outputs, stored_tuning(run.metrics()))
