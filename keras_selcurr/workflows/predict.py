"""Answers for files of pictures or texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_selcurr.data.unlabelled import expand
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.serving.served import Served


def predict_files(run: RunFolder, paths: Sequence[Path]) -> list[dict[str, Any]]:
    facts, settings = run.facts(), run.config().data
    inputs = [pair for path in paths for pair in expand(path, facts.kind, settings)]
    answers = Served(run.require_export(), facts).answer([item for _, item in inputs])
    return [
        {
            "input": name,
            "label": str(answers.label[row]),
            "confidence": float(answers.confidence[row]),
            "accept": bool(answers.accept[row]),
        }
        for row, (name, _) in enumerate(inputs)
    ]
