"""Reading a CSV, beside `pandas.read_csv(dtype=str)` followed by pandas's own conversions.

`train` is all that lies between the file and the values of its columns, with their kinds found and
fitted. `predict` reads the file in parts by those columns. pandas is told each column's kind and
format. The three take turns in one process, after a first round that is not counted.
Any arguments are files of texts and labels, which are repeated to the same length.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from keras_selcurr.data.readers import reader_of
from keras_selcurr.data.readers.base import ReadOptions
from keras_selcurr.data.sources import list_source
from keras_selcurr.progress import quietly
from keras_selcurr.runs.config.schema import Config, DataSettings
from keras_selcurr.runs.facts import Facts

ROWS = 200_000
ROUNDS = 5
# The separator, the decimal mark, the format of times, and whether an amount has thousands marks.
STYLES = {
    "plain": (",", ".", "%Y-%m-%d %H:%M:%S", False),
    "American": (",", ".", "%m/%d/%Y %H:%M", True),
    "German": (";", ",", "%d.%m.%Y %H:%M", True),
}
NUMBERS = [f"number_{place}" for place in range(6)]
CATEGORIES = ["city", "channel", "shop_id"]


def write_table(path: Path, count: int, style: str) -> None:
    separator, decimal, times, is_grouped = STYLES[style]
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(0, 100, (count, 6)).round(2), columns=NUMBERS)
    frame.loc[::50, NUMBERS[0]] = np.nan
    marks = str.maketrans(",.", ".," if decimal == "," else ",.")
    amounts = random.lognormal(7, 1.5, count)
    frame["amount"] = [f"{x:{',' * is_grouped}.2f}".translate(marks) for x in amounts]
    frame["time"] = pd.Timestamp(2021, 1, 1) + pd.to_timedelta(
        random.integers(10**8, size=count), "s"
    )
    frame["city"] = random.choice([f"City {number}" for number in range(300)], count)
    frame["channel"] = random.choice(["web", "shop", "phone"], count)
    frame["shop_id"] = random.choice([f"{number:03}" for number in range(1, 41)], count)
    frame["label"] = random.choice(["late", "prompt"], count)
    frame.to_csv(path, index=False, sep=separator, decimal=decimal, date_format=times)


def by_pandas(path: Path, style: str) -> None:
    separator, decimal, times, is_grouped = STYLES[style]
    frame = pd.read_csv(path, dtype=str, sep=separator)
    if is_grouped:
        frame["amount"] = frame.amount.str.replace("." if decimal == "," else ",", "")
    for name in (*NUMBERS, "amount"):
        frame[name] = pd.to_numeric(
            frame[name].str.replace(",", ".") if decimal == "," else frame[name]
        )
    frame["time"] = pd.to_datetime(frame.time, format=times)
    frame.astype(dict.fromkeys([*CATEGORIES, "label"], "category"))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(path: Path, baseline: Callable[[], object]) -> str:
    train = partial(list_source, str(path), DataSettings())
    listing = train()
    reader = reader_of(Facts(kind=listing.kind, classes=listing.classes))
    entries = reader.measured(listing, Config(), "").entries
    works: dict[str, Callable[[], object]] = {
        "pandas": baseline,
        "train": train,
        "predict": lambda: sum(1 for _ in entries(path, ReadOptions(DataSettings()))),
    }
    rounds = [{name: seconds(work) for name, work in works.items()} for _ in range(1 + ROUNDS)][1:]
    parts = [f"pandas {statistics.median(each['pandas'] for each in rounds):.2f} s"]
    for name in ("train", "predict"):
        ratios = [each[name] / each["pandas"] for each in rounds]
        parts.append(
            f"{name} {statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
        )
    return ", ".join(parts)


def main(count: int, texts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, quietly():
        for style in STYLES:
            write_table(path := Path(folder, "table.csv"), count, style)
            print(f"{style}: {measure(path, partial(by_pandas, path, style))}")
        for file in texts:
            frame = pd.read_csv(file).set_axis(["text", "label"], axis=1)
            frame.iloc[np.arange(count) % len(frame)].to_csv(path, index=False)
            print(f"{file}: {measure(path, partial(pd.read_csv, path, dtype=str))}")


if __name__ == "__main__":
    main(ROWS, sys.argv[1:])
