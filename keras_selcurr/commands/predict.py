"""Answers for files of pictures, texts or vectors."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_selcurr.config.schema import Data
from keras_selcurr.errors import InputError, listed
from keras_selcurr.export.location import Location
from keras_selcurr.inputs import input_of
from keras_selcurr.progress import warn
from keras_selcurr.runs.facts import Facts


def read_inputs(facts: Facts, settings: Data, paths: Sequence[Path]) -> list[tuple[str, Any]]:
    """Each input's name, and the input."""
    reader = input_of(facts)
    for path in paths:
        if not path.exists():
            raise InputError(f"The input {path} does not exist. Give {reader.files}.")
    return [pair for path in paths for pair in reader.from_file(path, settings)]


def predict_files(
    place: Location, paths: Sequence[Path], skip_broken: bool = False
) -> list[dict[str, Any]]:
    """A row for every input. One that is skipped has no label, and is not accepted."""
    # Mistakes in the inputs show before the model is loaded, wherever its files describe them.
    load = functools.cache(place.load)
    inputs = read_inputs(place.facts() or load().reader.facts, place.settings(), paths)
    served, items, broken = load(), [item for _, item in inputs], dict[int, str]()
    if skip_broken:
        answers, broken = served.answer_readable(items)
    else:
        answers = served.answer(items, "Mend or remove them, or add --skip-broken.")
    if broken:
        skipped = (f"{inputs[row][0]} ({reason})" for row, reason in broken.items())
        warn(f"Pictures that cannot be read get no label: {listed(skipped)}.")
    rows: list[dict[str, Any]] = [
        {"input": name, "label": None, "confidence": None, "accept": False} for name, _ in inputs
    ]
    if answers is not None:
        for position, row in enumerate(row for i, row in enumerate(rows) if i not in broken):
            for key in ("label", "confidence", "accept"):
                row[key] = getattr(answers, key)[position].item()
    return rows
