"""The model of a run: a `body` from raw inputs to features, under its `heads`."""

import keras
from keras import layers

from keras_selcurr.config import bodies
from keras_selcurr.config.schema import Config, resolved
from keras_selcurr.models.convolutional import BODIES
from keras_selcurr.models.custom import custom_body
from keras_selcurr.models.heads import selective_heads, single_head
from keras_selcurr.models.selective_net import check_features
from keras_selcurr.runs.facts import Facts


def build_classifier(config: Config, facts: Facts, body: keras.Model | None = None) -> keras.Model:
    """Initial weights and dropout follow from `config.seed`. A `body` is used as it is."""
    keras.utils.set_random_seed(config.seed)
    body = build_body(config, facts) if body is None else body
    body.trainable = not config.model.frozen
    heads = _build_heads(config, body.output.shape[-1], len(facts.classes))
    inputs = _input(facts)
    return keras.Model(inputs, heads(body(inputs)), name="classifier")


def _input(facts: Facts) -> keras.KerasTensor:
    if facts.kind == "text":
        return keras.Input((None,), dtype="int32", name="tokens")
    return keras.Input(facts.image_shape, name="image")


def build_body(config: Config, facts: Facts) -> keras.Model:
    name, settings, inputs = resolved(config.body), config.model, _input(facts)
    if bodies.is_preset(name):
        from keras_selcurr.models import pretrained  # KerasHub takes seconds to import

        if facts.kind == "text":
            x = pretrained.text_features(name, inputs, settings.pretrained, settings.max_tokens)
        else:
            x = pretrained.image_features(name, inputs, settings.pretrained, settings.min_side or 1)
    else:
        scale = 1 / (facts.pixel_std + 1e-7)
        x = layers.Rescaling(scale, -facts.pixel_mean * scale)(inputs)
        if name in BODIES:
            x = BODIES[name](x, resolved(settings.l2))
        else:
            x = check_features(custom_body(name, tuple(x.shape[1:]))(x), name)
    return keras.Model(inputs, x, name="body")


def _build_heads(config: Config, width: int, classes: int) -> keras.Model:
    features = keras.Input((width,), name="features")
    x = layers.Dropout(resolved(config.model.dropout))(features)
    objective = config.objective.kind
    if objective == "selective":
        outputs = selective_heads(x, classes, config.model.head, resolved(config.model.l2))
    else:
        outputs = single_head(x, classes + (objective != "cross-entropy"))
    return keras.Model(features, outputs, name="heads")
