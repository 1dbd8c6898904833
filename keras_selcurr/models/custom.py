"""A body named as `module:function`."""

import importlib
import sys
from pathlib import Path
from typing import Any

import keras

from keras_selcurr.errors import InputError


def custom_body(name: str, input_shape: tuple[int, ...]) -> keras.Model:
    """Import and call the function. Only for a name that the command line or a caller gave."""
    module, _, function = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        body = getattr(importlib.import_module(module), function)(input_shape)
    except Exception as error:
        raise InputError(
            f"The body {name} could not be built ({type(error).__name__}: {error}). It must be a "
            "function(input_shape) -> keras.Model, in a module that is installed or in this folder."
        ) from error
    if not isinstance(body, keras.Model):
        raise InputError(f"The body {name} must return a keras.Model, got {type(body).__name__}.")
    return body


def check_features(features: Any, body: str) -> Any:
    shape = getattr(features, "shape", None)
    if shape is None or len(shape) != 2:
        raise InputError(
            f"The body {body} must give one output of shape [batch, features], got "
            f"{shape or 'several outputs'}. End it with Flatten or GlobalAveragePooling2D."
        )
    return features
