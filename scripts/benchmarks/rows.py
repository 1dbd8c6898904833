"""How the plain command's time and memory grow with the rows of a mixed table. Linux only.

Usage: rows [ROWS]...    By default 50,000 and 500,000, of 8 numbers, 6 categories and a date.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from solving import timed_training

CATEGORIES = (2, 5, 8, 15, 40, 2000)


def table(count: int) -> pd.DataFrame:
    """Make rows with gaps, whose noisy label has sums and products of the columns in it."""
    random = np.random.default_rng(0)
    x, days = random.normal(size=(8, count)), random.integers(1500, size=count)
    columns = {f"number {i}": values.round(3) for i, values in enumerate(x)}
    score = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + (days % 7 < 2) + random.logistic(size=count)
    for size in CATEGORIES:
        codes = (size * random.random(count) ** 2).astype(int)
        score += random.normal(0, 0.7, size)[codes] * (1 + (x[4] > 0))
        columns[f"of {size}"] = np.char.add("c", codes.astype(str))
    frame = pd.DataFrame(columns).assign(date=np.datetime64("2020-01-01") + days)
    return frame.mask(random.random(frame.shape) < 0.02).assign(label=score > np.median(score))


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (50_000, 500_000)):
        with tempfile.TemporaryDirectory() as name:
            table(count).to_csv(Path(name, "data.csv"), index=False)
            seconds, megabytes = timed_training(Path(name), "data.csv")
        print(f"{count:,} rows: {seconds:.0f} s and {megabytes:,.0f} MB", flush=True)
