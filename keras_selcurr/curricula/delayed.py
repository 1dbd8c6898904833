"""A curriculum as the second phase of a run."""

import numpy as np

from keras_selcurr.curricula.batches import Batches


class Delayed(Batches):
    """Uniform batches for `steps` steps, and then the curriculum from its beginning."""

    def __init__(self, curriculum: Batches, steps: int) -> None:
        c = curriculum
        super().__init__(c.x, c.y, batch_size=c.batch_size, seed=c.seed, outputs=c.outputs)
        self.curriculum, self.steps = curriculum, steps

    def indices(self, step: int) -> np.ndarray:
        later = step - self.steps
        return super().indices(step) if later < 0 else self.curriculum.indices(later)

    def share_in_play(self, step: int) -> float:
        return 1.0 if step < self.steps else self.curriculum.share_in_play(step - self.steps)
