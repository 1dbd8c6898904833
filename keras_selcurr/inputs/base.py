"""All that differs between kinds of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from keras_selcurr.config.resolved import ResolvedModel
from keras_selcurr.config.schema import Config, Data
from keras_selcurr.data.examples import Examples
from keras_selcurr.data.listing import Listing
from keras_selcurr.errors import InputError
from keras_selcurr.runs.facts import Facts

if TYPE_CHECKING:
    import keras

    from keras_selcurr.runs.folder import RunFolder

Tensor = Any
Answer = Callable[[Tensor], dict[str, Tensor]]
Preparation = Callable[[Sequence[Any]], Iterable[Any]]
# By name, a function of one tensor, and that tensor's TensorSpec.
Signatures = dict[str, tuple[Answer, Any]]


@dataclass(frozen=True)
class Reading:
    """How files of inputs are read. The columns to `keep` are copied from a table."""

    settings: Data
    keep: tuple[str, ...] = ()
    skip_broken: bool = False


class Entry(NamedTuple):
    """An input or Broken, its name for the output, and its cells in the kept columns."""

    name: str
    item: Any
    kept: Sequence[str] = ()


@dataclass(frozen=True)
class Input(ABC):
    """A kind of input, as the run with these `facts` reads it."""

    facts: Facts

    name: ClassVar[str]  # in the SavedModel's signature
    prepared_name: ClassVar[str]  # in the exports that take prepared inputs
    dtype: ClassVar[str]  # of prepared inputs
    hint: ClassVar[str]  # stands for the files that `predict` takes
    files: ClassVar[str]  # describes them
    is_slow_to_read: ClassVar[bool] = False
    needs_float32: ClassVar[bool] = False

    # Labelled examples.

    def check_supported(self) -> None:  # noqa: B027
        """Refuse a platform that cannot read this kind."""

    def measured(self, listing: Listing, config: Config, body: str) -> Self:
        """With the facts that say how examples are read, such as their size."""
        return self

    def check_present(self, listing: Listing) -> None:  # noqa: B027
        """Refuse what shows to be missing before anything is read."""

    @abstractmethod
    def read(self, listing: Listing, skip_broken: bool = False) -> Examples: ...

    def standardised(self, train: Examples, body: str) -> Self:
        """With the statistics by which the body normalises its inputs."""
        return self

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def preview(self, example: Any) -> dict[str, str]:
        """For a report: `text`, or `png` in base64."""

    @property
    def has_own_features(self) -> bool:
        """Whether inputs can be compared well enough as they are, with no body."""
        return False

    def own_features(self, inputs: Any) -> np.ndarray:
        raise TypeError(f"Only a body can compare {self.facts.kind}s.")

    # Inputs to predict.

    @abstractmethod
    def entries(self, path: Path, how: Reading) -> Iterator[Entry]:
        """Only a few are in memory at a time. None is Broken, unless those are to be skipped."""

    def from_file(self, path: Path, settings: Data) -> list[tuple[str, Any]]:
        """Each input's name for the output, and the input."""
        return [(entry.name, entry.item) for entry in self.entries(path, Reading(settings))]

    @abstractmethod
    def from_python(self, inputs: Any, settings: Callable[[], Data]) -> Sequence[Any]:
        """One item an input, in order."""

    def for_signature(self, items: Sequence[Any]) -> Iterable[Any]:
        """Each item as the default signature takes it, or Broken."""
        return items

    # The network.

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """For inference."""

    def fetched(self, body: str, max_tokens: int) -> Self:
        """With whatever else the body needs to prepare raw inputs."""
        return self

    def save(self, run: "RunFolder") -> None:  # noqa: B027
        """Store what `fetched` got."""

    def restored(self, run: "RunFolder", body: "keras.Model") -> Self:
        return self

    def prepared(self, raw: Any) -> Any:
        """What the body reads, taken by index."""
        return raw

    def batches(
        self, prepared: Any, rows: np.ndarray, body: "keras.Model"
    ) -> Iterator[tuple[np.ndarray, float]]:
        """The rows in batches for inference, each with its work in average examples."""
        return in_turn(rows, self.batch_size)

    def trimmed(self, batch: Any) -> Any:
        return batch

    @abstractmethod
    def placeholder(self) -> Tensor:
        """The body's `keras.Input`."""

    @abstractmethod
    def features(self, x: Tensor, body: str, settings: ResolvedModel) -> Tensor:
        """The named body, behind the normalisation that it needs."""

    def statistics(self, prepared: Tensor, xp: Any) -> Tensor | None:
        """`[batch, count]`, by which a gate knows what a body may take for ordinary.

        Larger is stranger. `xp` is NumPy or `keras.ops`.
        """
        return None

    def in_training(self, body: "keras.Model", x: Tensor, tuned_for_cpu: bool) -> Tensor:
        return body(x)

    # The export.

    def for_export(self) -> Self:
        """Without any trace of the inputs that it has prepared."""
        return self

    @abstractmethod
    def signatures(self, answer: Answer) -> Signatures:
        """From raw inputs to `answer`, which takes prepared ones."""

    def register_operations(self) -> None:  # noqa: B027
        """Import what TensorFlow needs before it can load the SavedModel."""

    def assets(self) -> dict[str, Any]:
        """The TensorFlow objects that the signatures use."""
        return {}

    def about(self) -> dict[str, Any]:
        """What a client must know to call the export."""
        return {}

    def guarded(self, answer: Answer) -> Answer:
        """So that it accepts no prepared input that the body cannot read."""
        return answer

    def write_preparation(self, folder: Path) -> dict[str, Any]:
        """Write what a program without TensorFlow needs to prepare inputs, and describe that."""
        raise InputError(f"A model of {self.facts.kind}s can be exported only as a saved-model.")

    def read_preparation(self, folder: Path) -> Preparation:
        """As `for_signature`, but as far as prepared inputs, and without TensorFlow."""
        return self.for_signature

    def probes(self, previews: Sequence[dict[str, str]]) -> Sequence[Any]:
        """Inputs on which to check an export: those that the run's report shows, and odd ones."""
        return []

    def _knowing(self, **facts: Any) -> Self:
        return replace(self, facts=self.facts.model_copy(update=facts))


def in_turn(rows: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, float]]:
    for start in range(0, len(rows), size):
        yield rows[start : start + size], min(size, len(rows) - start)
