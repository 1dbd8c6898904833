"""The coverage-calibrated curriculum."""

from typing import Any

import numpy as np

from keras_selcurr.arrays import ceil_share, class_indices, easiest_first
from keras_selcurr.curricula.batches import Batches
from keras_selcurr.curricula.pacing import ExponentialPacing
from keras_selcurr.errors import check_rate


class CoverageCurriculum(Batches):
    """Batches that hold ⌈batch_size · coverage⌉ easy examples, and hard ones for the rest.

    Of the p examples that the pacing puts in play, the easy pool is the easiest ⌈p · coverage⌉
    and the hard pool the hardest p − ⌈p · coverage⌉. They grow until they meet. With
    `coverage=1` there is no hard pool, which is the easy-first curriculum.

    Args:
        x: The inputs: anything with a length that takes an array of indices, such as a memmap.
        y: Class indices or one-hot rows.
        difficulty: One number for each example; larger is harder.
        coverage: The target coverage.
        pacing: By default, all the data is in play after 600 steps or 6 epochs, if that is sooner.
        balanced: Rank within each class, so that small pools hold every class in proportion.
        batch_size: The examples in a step, over all devices.
        seed: Decides every draw.
        outputs: The names of the model's outputs, or None for a model with one.

    Example:

    >>> x, y, difficulty = np.zeros((500, 4)), np.zeros(500), np.arange(500)
    >>> batches = CoverageCurriculum(x, y, difficulty, coverage=0.8, batch_size=10)
    >>> int((batches.indices(step=0) < 250).sum())
    8
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        difficulty: Any,
        coverage: float = 0.8,
        *,
        batch_size: int = 128,
        pacing: ExponentialPacing | None = None,
        balanced: bool = False,
        seed: int = 0,
        outputs: tuple[str, ...] | None = ("selective", "auxiliary"),
    ) -> None:
        super().__init__(x, y, batch_size=batch_size, seed=seed, outputs=outputs)
        self.coverage = check_rate(coverage, "coverage", one_allowed=True)
        self.pacing = pacing or ExponentialPacing(step_length=min(100, len(self)))
        difficulty = self._one_each(difficulty, "difficulty")
        self._order = easiest_first(difficulty, class_indices(self.y) if balanced else None, seed)
        self._easy_draws = ceil_share(batch_size, coverage)

    def pools(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The examples of the easy and of the hard pool.

        Args:
            step: The training step, counted from 0 across epochs.

        Example:
        >>> batches = CoverageCurriculum(np.zeros((500, 4)), np.zeros(500), np.arange(500))
        >>> [len(pool) for pool in batches.pools(step=0)]
        [16, 4]
        """
        total = len(self._order)
        in_play = ceil_share(total, self.pacing.share(step))
        easy = ceil_share(in_play, self.coverage)
        # Rounding can empty the hard pool while the batch still has room for it.
        hard = max(in_play - easy, int(self._easy_draws < self.batch_size))
        return self._order[: min(easy, total - hard)], self._order[total - hard :]

    def indices(self, step: int) -> np.ndarray:
        random = self._random(step)
        counts = (self._easy_draws, self.batch_size - self._easy_draws)
        drawn = [
            random.choice(pool, count, replace=count > len(pool))
            for pool, count in zip(self.pools(step), counts, strict=True)
        ]
        # Replicas take consecutive slices; unshuffled, the last would get every hard example.
        return random.permutation(np.concatenate(drawn))

    def share_in_play(self, step: int) -> float:
        return self.pacing.share(step)
