"""A frozen body's pass, which computes each input once: across repeats, runs and workers."""

import contextlib
import contextvars
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from keras_selcurr.data.cache import FeatureCache
from keras_selcurr.errors import InputError
from keras_selcurr.models.encodings import in_turn
from keras_selcurr.progress import Progress

# Gives this worker's bytes to all, and returns every worker's, the chief's first.
Gather = Callable[[bytes], list[bytes]]

_SENT_VALUES = 2**23
_TEAM = contextvars.ContextVar[tuple[int, Gather]]("team", default=(0, lambda own: [own]))


@dataclass(frozen=True)
class EncodedBatch:
    """The features of some rows, and the time that they took.

    The first batch has 0 `seconds`, as it also warms up.
    """

    rows: np.ndarray
    features: np.ndarray
    seconds: float


class Body(Protocol):
    """What a pass needs of an encoder."""

    @property
    def identity(self) -> str: ...
    @property
    def width(self) -> int: ...

    def keys(self, prepared: Any) -> Iterator[bytes]: ...

    def batches(self, prepared: Any, rows: np.ndarray) -> Iterator[EncodedBatch]: ...


@dataclass(frozen=True)
class Encoded:
    """Features, the `seconds` that they took when first computed, and whether that was in int8."""

    features: np.ndarray
    seconds: float = 0.0
    is_int8: bool = False


@contextlib.contextmanager
def shared(rank: int, gather: Gather) -> Iterator[None]:
    """Divide the work among workers, which must all ask for the same features inside the block."""
    token = _TEAM.set((rank, gather))
    try:
        yield
    finally:
        _TEAM.reset(token)


def on_any_worker(fact: bool) -> bool:
    return any(_TEAM.get()[1](b"yes" if fact else b""))


def completed(passes: list["Pass"], stage: str) -> list[Encoded]:
    """Make the passes under one progress bar, and return the features of all their sets."""
    with Progress(stage, sum(len(each.own) for each in passes)) as progress:
        for each in passes:
            each.compute(progress)
    return [part for each in passes for part in each.collected()]


class Pass:
    """One encoder's work on sets of inputs, whose rows are numbered through.

    A row is `needed` if it is an input's first, and some worker lacks it. Its owner is a worker
    that has it, or else the next in turn. This worker must compute the rows `own`.
    """

    def __init__(self, encoder: Body, parts: Sequence[Any]) -> None:
        self.encoder, self.parts, (self.rank, self.gather) = encoder, parts, _TEAM.get()
        self.starts = np.cumsum([0, *map(len, parts)])
        self.keys = [key for part in parts for key in encoder.keys(part)]
        work = hashlib.sha256(b"".join([encoder.identity.encode(), *self.keys])).digest()
        if len(set(self.gather(work))) > 1:
            raise InputError(
                "The workers have different inputs or bodies. Give each the same command and data."
            )
        self.features = np.empty((len(self.keys), encoder.width), np.float32)
        self.seconds, self.cache = np.zeros(len(self.keys)), FeatureCache.of(encoder.identity)
        self.known = np.ones(len(self.keys), bool)
        self.known[self.cache.fill(self.keys, self.features, self.seconds)] = False
        held = np.array([np.frombuffer(row, bool) for row in self.gather(self.known.tobytes())])

        firsts: dict[bytes, int] = {}
        self.first = np.array([firsts.setdefault(k, row) for row, k in enumerate(self.keys)], int)
        self.needed = (self.first == np.arange(len(self.keys))) & ~held.all(axis=0)
        self.owners, self.workers = held.argmax(axis=0), len(held)
        new = np.flatnonzero(self.needed & ~held.any(axis=0))
        self.owners[new] = np.arange(len(new)) % self.workers
        self.own = new[self.rank :: self.workers]

    def compute(self, progress: Progress) -> None:
        """Compute this worker's rows. They are in its cache before any other worker is asked."""
        try:
            for part, start in zip(self.parts, self.starts, strict=False):
                own = self.own[(start <= self.own) & (self.own < start + len(part))]
                for batch in self.encoder.batches(part, own - start):
                    self._keep(batch.rows + start, batch.features, batch.seconds / len(batch.rows))
                    progress.advance(len(batch.rows))
        finally:
            self.cache.write()

    def collected(self) -> list[Encoded]:
        """Exchange rows with the other workers, and return the features of each set."""
        needed = np.flatnonzero(self.needed & (self.workers > 1))
        for rows in in_turn(needed, max(1, _SENT_VALUES // self.encoder.width)):
            own = rows[self.owners[rows] == self.rank]
            sent = np.column_stack([self.features[own], self.seconds[own].astype(np.float32)])
            for rank, content in enumerate(self.gather(sent.tobytes())):
                theirs = rows[self.owners[rows] == rank]
                values = np.frombuffer(content, np.float32).reshape(-1, sent.shape[1])
                lacking = ~self.known[theirs]
                self._keep(theirs[lacking], values[lacking, :-1], values[lacking, -1])
        self.cache.write()
        repeats = np.flatnonzero(self.first != np.arange(len(self.keys)))
        self.features[repeats], self.seconds[repeats] = self.features[self.first[repeats]], 0
        sets = map(slice, self.starts, self.starts[1:])
        return [Encoded(self.features[s], float(self.seconds[s].sum())) for s in sets]

    def _keep(self, rows: np.ndarray, features: np.ndarray, seconds: Any) -> None:
        self.features[rows], self.seconds[rows], self.known[rows] = features, seconds, True
        self.cache.add([self.keys[row] for row in rows], features, self.seconds[rows])
