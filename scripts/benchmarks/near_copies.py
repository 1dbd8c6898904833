"""How the time to find near copies grows with the number of inputs.

A fifth of the inputs are edited copies of others. The texts all share a long template, which makes
many pairs look alike.
"""

import time

import numpy as np

from keras_selcurr.data.copies import copy_hashes
from keras_selcurr.data.readers import reader_class
from keras_selcurr.runs.config.bodies import Kind

SIZES: dict[Kind, tuple[int, int]] = {
    "text": (10_000, 100_000),
    "image": (10_000, 100_000),
    "vector": (100_000, 1_000_000),
}
TEMPLATE = " ".join(f"word{number}" for number in range(20))


def inputs(kind: Kind, distinct: int) -> np.ndarray:
    """The distinct inputs, and then a near copy of each of the first quarter."""
    random, copied = np.random.default_rng(0), slice(distinct // 4)
    if kind == "text":
        own = [" ".join(map(str, row)) for row in random.integers(5000, size=(distinct, 6))]
        texts = [f"{TEMPLATE} {words}" for words in own]
        return np.array(texts + [f"Hello {text}!" for text in texts[copied]], object)
    if kind == "image":
        pixels = random.integers(0, 200, (distinct, 32, 32, 3), np.uint8)
        return np.concatenate([pixels, pixels[copied] + (pixels[copied] % 8) + 20])
    rows = random.normal(size=(distinct, 30)).astype(np.float32)
    return np.concatenate([rows, rows[copied].round(3)])


def main() -> None:
    for kind, sizes in SIZES.items():
        for size in sizes:
            given = inputs(kind, distinct := size * 4 // 5)
            began = time.perf_counter()
            sets = copy_hashes(
                given, np.arange(size, dtype=np.uint64), reader_class(kind).similarity
            )
            seconds = time.perf_counter() - began
            found = np.mean(sets[distinct:] == sets[: size - distinct])
            print(f"{size:9,} {kind}s: {seconds:5.1f} s, {found:.1%} of the copies found")


if __name__ == "__main__":
    main()
