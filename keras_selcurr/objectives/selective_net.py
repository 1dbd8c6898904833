"""SelectiveNet over a body of the user's own."""

from typing import Any

import keras

from keras_selcurr.curricula.batches import Batches
from keras_selcurr.errors import InputError
from keras_selcurr.models.custom import check_features
from keras_selcurr.objectives.selective import selective_heads
from keras_selcurr.speed.noise import own_noise


@keras.saving.register_keras_serializable(package="keras_selcurr")
class CurriculumModel(keras.Model):
    """A functional model whose `fit` takes a curriculum's epoch length from it."""

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, Batches):
            kwargs["shuffle"] = False  # ignored for a curriculum, but warned of
            kwargs["steps_per_epoch"] = kwargs.get("steps_per_epoch") or len(x)
            # Keras cannot apply class weights to a model with several outputs.
            x = x._for_fit(bool(kwargs.get("initial_epoch")), kwargs.pop("class_weight", None))
        with own_noise(self):
            return super().fit(x, *args, **kwargs)


def selective_net(
    body: keras.Model, classes: int, *, head: str = "paper", l2: float = 0.0
) -> keras.Model:
    """Put SelectiveNet's three heads on a body.

    The outputs are logits: `selective`, `[batch, classes + 1]`, holds the prediction head's and
    then the selection head's, and `auxiliary` is `[batch, classes]`.

    Args:
        body: A built model with one output, `[batch, features]`.
        classes: The number of classes.
        head: The selection head of the curriculum "paper", or of the "original" code.
        l2: The L2 penalty on the selection head's hidden layer.

    Example:

    >>> body = keras.Sequential([keras.Input((64,)), keras.layers.Dense(32, "relu")])
    >>> selective_net(body, classes=10).output["selective"].shape
    (None, 11)
    """
    if not getattr(body, "inputs", None):
        raise InputError("The body must be a functional model, or a Sequential with a keras.Input.")
    if classes < 2:
        raise InputError(f"classes must be at least 2, got {classes}.")
    given = body.inputs[0] if len(body.inputs) == 1 else body.input
    inputs = keras.tree.map_structure(
        lambda like: keras.Input(like.shape[1:], dtype=like.dtype, name=like.name), given
    )
    outputs = selective_heads(check_features(body(inputs), body.name), classes, head, l2)
    return CurriculumModel(inputs, outputs, name="selective_net")
