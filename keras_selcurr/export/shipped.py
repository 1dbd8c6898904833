"""A run or an export, of any format, ready to answer. Only a SavedModel imports TensorFlow."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_selcurr.arrays import concatenated
from keras_selcurr.data.listing import Broken
from keras_selcurr.data.pictures import refuse_broken
from keras_selcurr.errors import InputError
from keras_selcurr.export.answers import Answers
from keras_selcurr.inputs.base import Input
from keras_selcurr.progress import Progress

Outputs = dict[str, np.ndarray]

_BATCHES_AT_ONCE = 16


class Group(NamedTuple):
    """Of `size` inputs: by row, why some cannot be read, and the `answers` to the others."""

    size: int
    broken: dict[int, str]
    answers: Answers | None


class Shipped(ABC):
    """`about` is the content of its selcurr.json."""

    about: dict[str, Any]
    reader: Input
    at_once = 1  # how many threads may call `run` to any gain

    @abstractmethod
    def prepare(self, inputs: Sequence[Any]) -> Iterable[Any]:
        """Each input as `run` takes it, or Broken."""

    @abstractmethod
    def run_batches(self, batches: list[list[Any]]) -> Iterable[Outputs]: ...

    def batches(self, items: list[Any]) -> Iterator[list[Any]]:
        size = self.reader.batch_size
        return (items[start : start + size] for start in range(0, len(items), size))

    def run(self, items: Sequence[Any]) -> Outputs:
        """Of any number of prepared inputs. Texts of like length go together."""
        order = np.argsort([len(item) for item in items], kind="stable")
        outputs = concatenated(self.run_batches(list(self.batches([items[i] for i in order]))))
        return {name: values[np.argsort(order)] for name, values in outputs.items()}

    def warm_up(self) -> None:
        """A runtime's first call is slow, and is the first to show some faults."""
        facts = self.reader.facts
        shape = facts.image_shape or (facts.features and facts.features.count)
        self.run(list(self.prepare([np.zeros(shape, self.reader.dtype) if shape else "text"])))

    def answer(self, inputs: Sequence[Any], advice: str = "Mend or remove them.") -> Answers:
        """All inputs that cannot be read are named, with the advice."""
        return Answers(**concatenated(vars(g.answers) for g in self.groups(inputs, advice)))

    def groups(self, inputs: Any, advice: str | None) -> Iterator[Group]:
        """Of inputs that have a length, and can be gone through more than once.

        Those that cannot be read are passed over, or else refused at the end, with the `advice`.
        """
        if not len(inputs):
            raise InputError(f"There are no {self.reader.facts.kind}s to predict.")
        prepared, refused = zip(inputs, self.prepare(inputs), strict=True), dict[str, str]()
        with Progress("Predicting", len(inputs)) as progress:
            while some := list(
                itertools.islice(prepared, _BATCHES_AT_ONCE * self.reader.batch_size)
            ):
                broken = {i: x.reason for i, (_, x) in enumerate(some) if isinstance(x, Broken)}
                if advice is not None:
                    refused |= {str(some[row][0]): reason for row, reason in broken.items()}
                if not refused:
                    items = [x for _, x in some if not isinstance(x, Broken)]
                    yield Group(len(some), broken, Answers(**self.run(items)) if items else None)
                progress.advance(len(some))
        refuse_broken(refused, advice or "")
