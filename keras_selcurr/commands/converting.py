"""An export for another runtime, which is tried before it gets its name."""

from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.arrays import concatenated
from keras_selcurr.commands.new_data import read_new_data
from keras_selcurr.export import write_export
from keras_selcurr.export.checking import ROUNDING, check_answers
from keras_selcurr.export.runtimes import RUNTIMES
from keras_selcurr.inputs import input_of
from keras_selcurr.progress import say
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.model import SelectiveModel

_TRIED = 256


def trial_inputs(run: RunFolder, data: Any) -> np.ndarray:
    """Some of any `data`, and inputs that need none."""
    gallery, reader = run.gallery(), input_of(run.facts())
    previews = [*gallery.get("mistakes", {}).values(), *gallery.get("easiest", [])]
    inputs = list(reader.probes(previews))
    if data is not None:
        given = read_new_data(run, data).inputs
        inputs += list(given[np.random.default_rng(0).permutation(len(given))[:_TRIED]])
    return np.array(inputs, object if isinstance(inputs[0], str) else None)


def convert(model: SelectiveModel, folder: Path, format: str, inputs: Any) -> None:
    write_export(model, folder, format)
    got = RUNTIMES[format](folder).answer(inputs)
    batches = list(model.predictor.outputs(inputs, "Predicting"))
    expected, at_gate = concatenated(map(model.answer, batches)), np.zeros(len(inputs), bool)
    if gate := model.gate:
        tempered = (outputs.tempered(model.temperature) for outputs in batches)
        at_gate = np.concatenate([gate.at_boundary(outputs, ROUNDING) for outputs in tempered])
    check_answers(format, got, expected, model.predictor.classes, model.rule, at_gate)
    say(f"The export answers {len(inputs)} trial inputs as the run does.")
