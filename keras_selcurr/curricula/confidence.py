"""The confidence mask, McCL and HcCL."""

from typing import Any

import numpy as np

from keras_selcurr.arrays import ceil_share
from keras_selcurr.curricula.batches import Batches
from keras_selcurr.curricula.pacing import mask_threshold
from keras_selcurr.errors import InputError, check_rate


class ConfidenceCurriculum(Batches):
    """Uniform batches in which an example has weight 1 while its confidence is at least μ, else 0.

    The first μ admits the surest share `admitted`, with any ties. It falls evenly after each
    epoch, and every example counts from epoch `mask_epochs` on (the first epoch is 0). Train with
    `ConfidenceAwareLoss` or `SelectiveLoss`, which average over the admitted examples.

    Args:
        x: The inputs: anything with a length that takes an array of indices, such as a memmap.
        y: Class indices or one-hot rows.
        confidence: One number from 0 to 1 for each example; larger is easier.
        admitted: r, the share admitted at first.
        mask_epochs: e, the number of epochs with a mask.
        batch_size: The examples in a step, over all devices.
        seed: Decides every draw.
        outputs: The names of the model's outputs, or None for a model with one.

    Example:
    >>> x, y, confidence = np.zeros((100, 4)), np.zeros(100), np.linspace(0, 1, 100)
    >>> batches = ConfidenceCurriculum(x, y, confidence, admitted=0.7, batch_size=100)
    >>> inputs, labels, weights = batches[0]
    >>> int(weights.sum())
    70
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        confidence: Any,
        *,
        admitted: float = 0.8,
        mask_epochs: int = 5,
        batch_size: int = 128,
        seed: int = 0,
        outputs: tuple[str, ...] | None = None,
    ) -> None:
        super().__init__(x, y, batch_size=batch_size, seed=seed, outputs=outputs)
        self.confidence = self._one_each(confidence, "confidence")
        if self.confidence.min() < 0 or self.confidence.max() > 1:
            raise InputError(
                f"confidence must be from 0 to 1, got {self.confidence.min():g} to "
                f"{self.confidence.max():g}."
            )
        self.mask_epochs = mask_epochs
        self.epoch_steps = len(self)
        count = ceil_share(len(self.y), check_rate(admitted, "admitted", one_allowed=True))
        self._first = float(np.sort(self.confidence)[-count])

    def _threshold(self, step: int) -> float:
        return mask_threshold(self._first, step // self.epoch_steps, self.mask_epochs)

    def weights(self, step: int, indices: np.ndarray) -> np.ndarray:
        return (self.confidence[indices] >= self._threshold(step)).astype(np.float32)

    def share_in_play(self, step: int) -> float:
        return float(np.mean(self.confidence >= self._threshold(step)))
