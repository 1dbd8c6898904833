"""Answers for files of pictures, texts or vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError, listed
from keras_selcurr.inputs import input_of
from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder


def read_inputs(run: RunFolder, paths: Sequence[Path]) -> list[tuple[str, Any]]:
    """Each input's name, and the input."""
    reader, settings = input_of(run.facts()), run.config().data
    for path in paths:
        if not path.exists():
            raise InputError(f"The input {path} does not exist. Give {reader.files}.")
    return [pair for path in paths for pair in reader.from_file(path, settings)]


def predict_files(
    run: RunFolder, paths: Sequence[Path], skip_broken: bool = False
) -> list[dict[str, Any]]:
    """A row for every input. One that is skipped has no label, and is not accepted."""
    inputs = read_inputs(run, paths)
    start_tensorflow()
    from keras_selcurr.export.served import Served

    served, items, broken = Served(run), [item for _, item in inputs], dict[int, str]()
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
        for place, row in enumerate(row for i, row in enumerate(rows) if i not in broken):
            for key in ("label", "confidence", "accept"):
                row[key] = getattr(answers, key)[place].item()
    return rows
