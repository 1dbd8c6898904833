"""The interface of a view, and the parts of the features that views read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from keras_selcurr.arrays import Tensor
from keras_selcurr.data.columns.kinds import kind_of
from keras_selcurr.data.columns.words import FIRST_CODE
from keras_selcurr.models.blend.columns import ColumnSpace
from keras_selcurr.models.blend.problem import CHUNK_ROWS, Problem
from keras_selcurr.names import find_classes, plain
from keras_selcurr.runs.config.objectives import SolvedSettings
from keras_selcurr.runs.facts import Facts


@dataclass(frozen=True)
class GuessCells:
    """The cells with a guess's code and any confidence, and each code's class or −1."""

    guess: int
    confidence: int | None
    classes: np.ndarray

    @classmethod
    def among(cls, facts: Facts, guess: str | None, confidence: str | None) -> "GuessCells | None":
        """Find the cells of the columns with these names, if the model reads the first."""
        starts = np.cumsum([0, *(kind_of(column).width for column in facts.columns)]).tolist()
        found = {plain(c.name): (c, at) for c, at in zip(facts.columns, starts, strict=False)}
        if (own := found.get(plain(guess or ""))) is None:
            return None
        classes = np.append([-1] * FIRST_CODE, find_classes(own[0].categories, facts.classes))
        return cls(own[1], found.get(plain(confidence or ""), (None, None))[1], classes)


@dataclass(frozen=True)
class Layout:
    """The parts of a blend's features, in order. Any of them may be empty.

    The features of a pretrained body come first, and then the smooth features that `space` makes
    of a table's cells. Together they are the dense features. The prepared input follows: its
    cells, some of which may hold a `guess` at the class, and then its tokens. Where a model has
    several blends, the names of their layers end with their `stage`.
    """

    body_width: int = 0
    space: ColumnSpace | None = None
    cell_count: int = 0
    token_count: int = 0
    guess: GuessCells | None = None
    stage: str = ""

    @property
    def dense_width(self) -> int:
        return self.body_width + (len(self.space.owners) + 1 if self.space else 0)

    @property
    def body(self) -> slice:
        return slice(0, self.body_width)

    @property
    def smooth(self) -> slice:
        return slice(self.body_width, self.dense_width)

    @property
    def cells(self) -> slice:
        return slice(self.dense_width, self.dense_width + self.cell_count)

    @property
    def tokens(self) -> slice:
        return slice(self.cells.stop, self.cells.stop + self.token_count)

    @property
    def has_columns(self) -> bool:
        """Whether there are cells to learn from, other than the guesses beside a text."""
        guessing = 0 if self.guess is None else 1 + (self.guess.confidence is not None)
        return self.space is not None and not (self.body_width and self.cell_count == guessing)


class View(ABC):
    """An estimator of the logits from some columns of the features.

    A subclass says which `columns` it reads, fits itself, and predicts its training rows out of
    fold. It writes its function `logits` once, and that runs both in NumPy and as Keras layers.

    Attributes:
        earlier: The views that were fitted before this one, by name.
        chosen: Any settings that `fit` chose, which the run records.
    """

    # A ridge's scores estimate probabilities, so the blend may take their logarithm.
    gives_probabilities: ClassVar[bool] = False
    # Whether its logits are calibrated already, so that the blend should start from a weight of 1.
    is_calibrated: ClassVar[bool] = False

    def __init__(
        self, layout: Layout, settings: SolvedSettings, earlier: Mapping[str, "View"] | None = None
    ) -> None:
        self.layout = layout
        self.settings = settings
        self.earlier = earlier or {}
        self.chosen: dict[str, Any] = {}
        self.batch_size = CHUNK_ROWS

    @abstractmethod
    def columns(self, problem: Problem) -> slice | None:
        """Return the columns of the features that the view reads, or None if it does not apply."""

    @abstractmethod
    def fit(self, problem: Problem) -> None:
        """Fit on a problem whose features are the view's own columns."""

    @abstractmethod
    def out_of_fold(self, rows: np.ndarray) -> np.ndarray:
        """Return logits for these training rows, from models that have not seen their groups."""

    @abstractmethod
    def logits(self, x: Tensor, xp: Any) -> Tensor:
        """Return the logits for a batch of the view's own columns.

        `xp` is NumPy, or `keras.ops` with a few additions that `stock.py` describes.
        """

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Return the logits for any number of rows."""
        starts = range(0, max(1, len(x)), self.batch_size)
        return np.concatenate([self.logits(x[s : s + self.batch_size], np) for s in starts])

    def layers(self, x: Tensor) -> Tensor:
        """Apply the view to a Keras tensor, as stock layers."""
        from keras_selcurr.models.blend.stock import as_layers

        return as_layers(self.logits, x)
