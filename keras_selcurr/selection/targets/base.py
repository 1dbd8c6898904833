"""The interface of a target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from keras_selcurr.arrays import Tensor
from keras_selcurr.errors import InputError, listed
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.records import Metrics

SINGLE_LABEL = "single-label"


@dataclass(frozen=True)
class Target(ABC):
    """What a label is: how it is read, held, learnt, judged and written.

    Labels and answers are arrays of the same form, with one row for each example. `classes` are
    the names of the model's outputs. Methods that take `xp` also run inside the exports, where
    `xp` is `keras.ops` instead of NumPy. Any field beside `name` is a text, and is stored with it.
    """

    name: str

    # The name of the export's output that holds the answers, in formats that have no strings.
    output: ClassVar[str]
    # The type of the output `label`.
    label_type: ClassVar[str] = "string"
    # The selectors that can rank its answers, if not all can.
    selectors: ClassVar[tuple[str, ...] | None] = None
    # The value of `--accept` with which an answer is accepted as a whole, if there is a choice.
    accept: ClassVar[str | None] = None
    # Whether an empty label is an answer, and not a missing one.
    blank_is_answer: ClassVar[bool] = False
    # The settings by which a run remembers that its labels are of this kind.
    settings: ClassVar[dict[str, Any]] = {}
    # If the target cannot use the methods' losses, its own as `module:class`, by `objective.kind`.
    network_losses: ClassVar[dict[str, str]] = {}
    # Words for messages: what the outputs are, what a promise limits, and what people type.
    plural: ClassVar[str]
    mistakes: ClassVar[str]
    how_to_answer: ClassVar[str]
    blank_hint: ClassVar[str] = ""
    foreign_inputs: ClassVar[str] = "A foreign input belongs to none of the classes."

    def stored(self) -> dict[str, str]:
        """Return what a record or a predictions file must hold to restore this target."""
        own = {"task" if key == "name" else key: value for key, value in vars(self).items()}
        return {} if self.name == SINGLE_LABEL else own

    # Reading and writing

    def answer_names(self, classes: Sequence[str]) -> list[str]:
        """Return the classes, and after them any other names that an answer can have."""
        return list(classes)

    @abstractmethod
    def read(
        self, source: object, cells: Sequence[str], classes: Sequence[str], separator: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read labels as people type them, in any spelling of a model's classes.

        Return the labels, and which cells name something that is not among the classes.
        """

    @abstractmethod
    def written(self, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return each label as one string."""

    @abstractmethod
    def parsed(self, written: Sequence[str], classes: Sequence[str]) -> np.ndarray:
        """Turn the strings that `written` gives back into labels."""

    @abstractmethod
    def renumbered(self, labels: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        """Return the labels among `count` classes, where class i has moved to `places[i]`."""

    @abstractmethod
    def caption(self, classes: list[str], label: Any, answer: Any = None) -> dict[str, str]:
        """Describe one example's label, and how an answer differs from it, for a report."""

    @abstractmethod
    def counted(self, classes: int) -> str:
        """Say how many classes the data has, as in "in 10 classes"."""

    # Splitting and checking

    @abstractmethod
    def sizes(self, labels: np.ndarray, classes: int = 0) -> np.ndarray:
        """Count the examples that have each class."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return one whole number for each example, by which splits and samples are balanced."""

    def to_be_learnt(self, labels: np.ndarray) -> np.ndarray:
        """Return strata of which each must have an example in training, however late it comes."""
        return self.strata(labels)

    @abstractmethod
    def check_splittable(self, labels: np.ndarray, classes: list[str], splits: int) -> None:
        """Refuse training labels from which this number of splits cannot be cut."""

    def check_classes(self, source: object, classes: Sequence[str], examples: int) -> None:  # noqa: B027
        """Refuse classes that this target cannot have, by their names or their number."""

    def report_unlearnt(self, split: str, lacking: list[str]) -> str:
        """Refuse a held-out split with classes that training lacks, or return a warning."""
        raise InputError(
            f"The {split} split has classes that training lacks: {listed(lacking)}. Add training "
            "examples, or remove these."
        )

    def require_one_class(self, what: str, fix: str = "") -> None:  # noqa: B027
        """Refuse a command or an option, `what`, unless each example has exactly one class."""

    def check_selector(self, name: str) -> None:
        if self.selectors and name not in ("auto", *self.selectors):
            raise InputError(
                f"The selector {name} cannot rank these answers. Use auto, "
                f"{' or '.join(self.selectors)}."
            )

    def require_flat(self, what: str, fix: str) -> None:  # noqa: B027
        """Refuse a command or an option, `what`, if an answer may be a parent of the classes."""

    # Learning

    @abstractmethod
    def indicators(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Return what a regression should give, such as a boolean for each example and class."""

    def parents(self, classes: Sequence[str]) -> tuple[np.ndarray, ...]:
        """Return matrices that mark each class's parent, for the levels that are worth learning."""
        return ()

    def smoothed(self, wanted: np.ndarray) -> np.ndarray:
        """Smooth indicators by 1 / (examples + 2).

        As in Platt scaling, a few examples with no error among them then do not claim certainty.
        """
        uniform = self.probabilities(np.zeros((1, wanted.shape[1]), np.float32))
        return wanted + (uniform - wanted) / ((len(wanted) + 2) * uniform.sum())

    @abstractmethod
    def class_problems(self, labels: np.ndarray, classes: int) -> list[tuple[Any, np.ndarray]]:
        """Divide the labels into problems with one class for each example.

        Each problem is a vector of class indices, and the model's output for each of its classes.
        With one output alone, the vector holds numbers.
        """

    @abstractmethod
    def prior_logits(self, sizes: np.ndarray, total: float) -> np.ndarray:
        """Return finite logits for an unseen input, from the classes' sizes among all examples."""

    @abstractmethod
    def cross_entropy(self, logits: np.ndarray, wanted: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return each example's loss against the `wanted` probabilities, and its gradient."""

    def loss(self, probabilities: np.ndarray, answers: np.ndarray, labels: np.ndarray) -> Any:
        """Return each example's loss, from a model's outputs."""
        return -np.log(self.chance(probabilities, labels) + 1e-7)

    def loss_against(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return each example's loss, if the `others` were the true logits."""
        return self.cross_entropy(logits, self.probabilities(others))[0]

    def suspects(self, logits: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Judge labels by out-of-fold logits, or return nothing if the target cannot.

        The keys are each label's probability, `confidence`, the chance that it is wrong, `doubt`,
        and the `suggested` class.
        """
        return {}

    # Answering

    def tempered(self, outputs: HeadOutputs, temperature: float) -> HeadOutputs:
        """Return a head's outputs at this temperature, as selectors and a gate read them."""
        return replace(outputs, logits=outputs.logits / temperature)

    @abstractmethod
    def answers(self, logits: Tensor, xp: Any = np) -> Tensor:
        """Return the likeliest answer for each input."""

    @abstractmethod
    def probabilities(self, logits: Tensor, xp: Any = np) -> Tensor: ...

    def logits_behind(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return finite logits that give a model's probabilities and answers."""
        return self.logits(probabilities)

    @abstractmethod
    def chance(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return the probability of each answer, or of each label."""

    @abstractmethod
    def for_selectors(self, outputs: HeadOutputs) -> HeadOutputs:
        """Return the outputs with one logit for the answer, and one for each of its rivals."""

    @abstractmethod
    def thresholds_for(self, answers: Tensor, thresholds: Tensor, xp: Any = np) -> Tensor:
        """Pick the threshold that applies to each answer, from one for each class."""

    # Measuring

    @abstractmethod
    def wrong(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return which answers count as mistakes."""

    @abstractmethod
    def log_loss(self, logits: np.ndarray, labels: np.ndarray) -> float:
        """Return the mean negative log-likelihood of the labels."""

    def brier(self, probabilities: np.ndarray, labels: np.ndarray) -> float | None:
        """Return the mean squared error of the probabilities, if they are of the labels."""
        return None

    @abstractmethod
    def figures(
        self,
        classes: list[str],
        labels: np.ndarray,
        answers: np.ndarray,
        given: np.ndarray,
        accept: np.ndarray | None,
    ) -> dict[str, Any]:
        """Return the fields of Metrics that break the results down by class.

        The `answers` are those with no abstention, and `given` are those under the threshold.
        With no threshold, `accept` is None.
        """

    def describe_figures(self, figures: Metrics) -> list[str]:
        """Return any sentences about the fields that `figures` has filled in."""
        return []

    # Labelling projects and other models' probabilities need these, and refuse a target without.

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        """Return finite logits that give these probabilities."""
        raise NotImplementedError

    def improbable(self, probabilities: np.ndarray) -> tuple[str, np.ndarray] | None:
        """Return the rule that someone's probabilities break, and the rows that break it."""
        raise NotImplementedError

    def with_classes(self, labels: np.ndarray, more: np.ndarray) -> np.ndarray:
        """Append one example for each class index in `more`."""
        raise NotImplementedError

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        """Return how clear each likeliest answer is, from 0 to 1."""
        raise NotImplementedError

    def second_choice(self, logits: np.ndarray) -> np.ndarray:
        """Return the likeliest answer that differs from the first choice."""
        raise NotImplementedError
