"""What the machines of a cluster tell each other. They need no file system in common.

Every worker must make the same calls in the same order. On one machine they do nothing.
"""

import contextlib
import dataclasses
import io
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_selcurr.data.score_files import ExampleScores
from keras_selcurr.errors import SelcurrError
from keras_selcurr.models import passes
from keras_selcurr.progress import say
from keras_selcurr.runs.config.cluster import cluster
from keras_selcurr.training import devices


@contextlib.contextmanager
def connected(again: str) -> Iterator[None]:
    """Join the cluster, which must come before any other use of TensorFlow."""
    place = cluster()
    say(f"This is worker {place.rank} in a cluster of {place.workers}. Waiting for the others.")
    try:
        devices.strategy()
        yield
    except tf.errors.ResourceExhaustedError:
        raise
    except tf.errors.OpError as error:
        cause = textwrap.shorten(error.message.rpartition("\n\n")[2], 400)
        raise SelcurrError(
            "The workers cannot go on together, most likely because one has stopped. Start all of "
            f"them again {again}. TensorFlow's {type(error).__name__}: {cause}"
        ) from error


def exchange(message: Any) -> list[Any]:
    """Send a message to all workers, and return every worker's, the chief's first."""
    return [json.loads(text) for text in _gather(json.dumps(message).encode())]


def sharing() -> contextlib.AbstractContextManager[None]:
    """Divide a frozen body's work among the workers, inside the block."""
    return passes.shared(cluster().rank, _gather)


def copy_stages(folder: Path) -> None:
    """Give each worker the chief's checkpoints and reference model, so that all go on alike."""
    if cluster().workers == 1:
        return
    # Frozen features can be gigabytes, and each worker can compute them alone.
    own = [p.name for p in sorted(folder.glob("*.npz")) if not p.name.startswith("features")]
    for name in exchange(own)[0]:
        path = folder / Path(name).name
        content = _sent_by(0, path.read_bytes() if cluster().is_chief else b"")
        if not cluster().is_chief:
            path.write_bytes(content)


def chiefs_scores(scores: ExampleScores) -> ExampleScores:
    """Give every worker the chief's scores.

    Processors round differently, and a different order would mean different batches.
    """
    if cluster().workers == 1:
        return scores
    packed = io.BytesIO()
    arrays: dict[str, Any] = {k: v for k, v in vars(scores).items() if isinstance(v, np.ndarray)}
    np.savez(packed, **arrays)
    return dataclasses.replace(scores, **np.load(io.BytesIO(_sent_by(0, packed.getvalue()))))


def _gather(content: bytes) -> list[bytes]:
    return [_sent_by(rank, content) for rank in range(cluster().workers)]


def _sent_by(rank: int, content: bytes) -> bytes:
    if cluster().workers == 1:
        return content
    size = int(_sum(rank, np.array([len(content)], np.int64))[0])
    words = np.frombuffer(content[:size].ljust(size + -size % 8), np.int64)
    return _sum(rank, words).tobytes()[:size] if size else b""


def _sum(rank: int, words: np.ndarray) -> np.ndarray:
    """Broadcast one worker's words, as a sum in which every other replica has zeros."""
    strategy = devices.strategy()
    sender = rank * strategy.num_replicas_in_sync // cluster().workers
    parts = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(words * (context.replica_id_in_sync_group == sender))
    )
    return strategy.reduce("SUM", parts, axis=None).numpy()
