"""The Keras model of a run: a `body` from prepared inputs to features, under its `heads`."""

import keras
from keras import layers

from keras_selcurr.config.resolved import ResolvedModel
from keras_selcurr.inputs.base import Input
from keras_selcurr.objectives.base import Objective


def build_body(reader: Input, name: str, settings: ResolvedModel) -> keras.Model:
    """This fetches any pretrained weights."""
    inputs = reader.placeholder()
    return keras.Model(inputs, reader.features(inputs, name, settings), name="body")


def build_classifier(
    reader: Input, body: keras.Model, objective: Objective, settings: ResolvedModel
) -> keras.Model:
    body.trainable = not settings.frozen
    features = keras.Input((body.output.shape[-1],), name="features")
    outputs = objective.heads(
        layers.Dropout(settings.dropout)(features), settings.head, settings.l2
    )
    heads, inputs = keras.Model(features, outputs, name="heads"), reader.placeholder()
    return keras.Model(inputs, heads(body(inputs)), name="classifier")
