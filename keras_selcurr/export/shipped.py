"""A run or an export, of any format, ready to answer. Only a SavedModel imports TensorFlow."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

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
        answers, broken = self.answer_readable(inputs, give_up=True)
        refuse_broken({str(inputs[row]): reason for row, reason in broken.items()}, advice)
        assert answers is not None
        return answers

    def answer_readable(
        self, inputs: Sequence[Any], give_up: bool = False
    ) -> tuple[Answers | None, dict[int, str]]:
        """Answers for the inputs that can be read, and by row, why each other one cannot."""
        if not len(inputs):
            raise InputError(f"There are no {self.reader.facts.kind}s to predict.")
        broken: dict[int, str] = {}

        def readable() -> Iterator[Any]:
            for row, item in enumerate(self.prepare(inputs)):
                if isinstance(item, Broken):
                    broken[row] = item.reason
                elif not (broken and give_up):
                    yield item

        items, parts = readable(), []
        with Progress("Predicting", len(inputs)) as progress:
            while some := list(itertools.islice(items, _BATCHES_AT_ONCE * self.reader.batch_size)):
                parts.append(self.run(some))
                progress.advance(len(some))
        return Answers(**concatenated(parts)) if parts else None, broken
