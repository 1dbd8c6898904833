"""A finished run's predictions on another source. TensorFlow waits until the source is listed."""

import os
from typing import TYPE_CHECKING, Any

from keras_selcurr.config.load import source_name
from keras_selcurr.data.checks import check_kind_is_supported
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.sources import declared_or_all, list_matching, read_examples
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.tuning import Tuning

if TYPE_CHECKING:
    from keras_selcurr.serving.network import Network


def read_new_data(run: RunFolder, source: str | os.PathLike[str], split: str = "all") -> Examples:
    """The source's `split` where it declares one, and otherwise every row."""
    facts, settings = run.facts(), run.config().data
    listing = list_matching(source_name(source), settings, facts.kind, facts.classes)
    return declared_or_all(read_examples(listing, facts.image_shape, settings.skip_broken), split)


def load_network(run: RunFolder, body: str | None) -> "Network":
    if body not in (None, stored := run.config().body):
        raise InputError(f"The body of {run.path} is {stored}, got --body {body}.")
    check_kind_is_supported(run.facts().kind)
    run.check_model()
    start_tensorflow()
    from keras_selcurr.serving.network import Network

    return Network.of_run(run, body)


def stored_tuning(metrics: dict[str, Any]) -> Tuning:
    return Tuning(metrics["temperature"], metrics["pnorm_power"])


def predict_new_data(run: RunFolder, network: "Network", examples: Examples) -> Predictions:
    outputs = network.outputs(examples, "Predicting")
    return network.predictions(examples, outputs, stored_tuning(run.metrics()))
