"""A predictor: an encoder from inputs to features, and a head from features to logits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from keras_selcurr.arrays import Tensor


@dataclass(frozen=True)
class HeadOutputs:
    """What a head gives for one batch.

    The arrays belong to `xp`, NumPy or `keras.ops`, so statistics and exports share formulas.
    A head may also give the function `classify` from its `features` to unscaled logits, and
    `select` from them to a selection head's logit. They are functions so that an export holds
    only what its selectors call. For a gate, `statistics` describe the raw inputs, and `sureness`
    stands for the top logit where the logits are not of classes.
    """

    logits: Tensor
    features: Tensor = None
    classify: Callable[[Tensor], Tensor] | None = None
    select: Callable[[Tensor], Tensor] | None = None
    xp: Any = np
    statistics: Tensor = None
    sureness: Tensor = None


def joined(batches: Sequence[HeadOutputs], rows: np.ndarray) -> HeadOutputs:
    """Join the batches in NumPy, and keep the given rows."""
    arrays = {
        name: np.concatenate([getattr(batch, name) for batch in batches])[rows]
        for name in ("logits", "features", "statistics")
        if getattr(batches[0], name) is not None
    }
    return replace(batches[0], xp=np, **arrays)


class Encoder(Protocol):
    def features(self, inputs: Any, stage: str) -> Any:
        """Return one row of features for each raw input. `stage` titles the progress bar."""

    def statistics(self, inputs: Any) -> np.ndarray | None:
        """Return statistics of the raw inputs for a gate, or None if there are none."""


class Head(Protocol):
    @property
    def batch_size(self) -> int | None:
        """The most rows that `outputs` should be given at once. None is any number."""

    def outputs(self, features: Any) -> HeadOutputs: ...


class IdentityEncoder:
    """The encoder for inputs that are features already, such as cached ones."""

    def features(self, inputs: Any, stage: str) -> Any:
        return inputs

    def statistics(self, inputs: Any) -> None:
        return None


class Predictor:
    """An encoder, a head on its features, and the names of the classes that the head scores."""

    def __init__(self, head: Head, classes: list[str], encoder: Encoder | None = None) -> None:
        self._head, self._encoder, self.classes = head, encoder or IdentityEncoder(), classes

    @property
    def encoder(self) -> Encoder:
        return self._encoder

    @property
    def head(self) -> Head:
        return self._head

    def outputs(self, inputs: Any, stage: str, features: Any = None) -> Iterator[HeadOutputs]:
        """Yield the head's outputs in batches. Pass the inputs' `features` if they are at hand."""
        features = self.encoder.features(inputs, stage) if features is None else features
        statistics, size = self.encoder.statistics(inputs), self.head.batch_size
        if size is None:
            yield replace(self.head.outputs(features), statistics=statistics)
            return
        for start in range(0, len(features), size):
            rows = slice(start, start + size)
            own = None if statistics is None else statistics[rows]
            yield replace(self.head.outputs(features[rows]), statistics=own)
