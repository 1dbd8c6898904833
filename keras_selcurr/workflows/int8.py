"""An int8 export. It is another model, so it is calibrated anew on its own scores."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from keras_selcurr import files
from keras_selcurr.arrays import find_rows
from keras_selcurr.data.examples import Examples
from keras_selcurr.deploy import about_file, write_export
from keras_selcurr.deploy.checking import check_answers
from keras_selcurr.deploy.folder import read_about, write_about
from keras_selcurr.deploy.runtimes import RUNTIMES
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.models.network import Network
from keras_selcurr.progress import say
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.records import Int8Cost
from keras_selcurr.selection.metrics import counts
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.workflows.new_data import name_of, new_sample, read_new_data, stored_sample
from keras_selcurr.workflows.thresholds import calibrated

_TRIED = 64


class Sample(NamedTuple):
    """Raw inputs, with the float32 model's predictions for them."""

    inputs: Any
    predictions: Predictions


def write_int8(
    run: RunFolder, model: SelectiveModel[Network], folder: Path, format: str, data: Any
) -> None:
    """Write the export twice: first for its scores, and then with the rule that they give."""
    if (goal := model.rule.goal) is None:
        raise InputError(
            f"--int8 needs a coverage or a risk to set its threshold by, and {run.path} has none. "
            f"You can {run.export_remedy}"
        )
    held_out, test = _samples(run, model, goal, data)
    shown, float_rule = test or held_out, model.rule
    if data is not None:  # the float32 model is compared at the same goal on the same examples
        with contextlib.suppress(NotCertifiedError):
            float_rule = model.calibrated(held_out.predictions, goal).rule
    write_export(model, folder, format, int8=True)
    draft = RUNTIMES[format](folder)
    answers = draft.answer(held_out.inputs)
    scored = model.predictions_by_export(answers, held_out.predictions)
    try:
        model = calibrated(model, scored, goal)
    except NotCertifiedError as error:
        raise NotCertifiedError(
            f"In int8, this model cannot keep the run's promise. {error}"
        ) from None
    rounded = (
        model.predictions_by_export(draft.answer(test.inputs), test.predictions) if test else scored
    )
    cost = Int8Cost(
        split="test" if test else "held-out",
        float32=counts(model.ranked(shown.predictions), float_rule),
        int8=counts(rounded, model.rule),
    )
    del draft
    files.remove(folder)
    write_export(model, folder, format, int8=True)
    expected = vars(answers) | model.rule.outputs(scored)
    got = RUNTIMES[format](folder).answer(held_out.inputs[:_TRIED])
    tried = {name: values[:_TRIED] for name, values in expected.items()}
    check_answers(format, got, tried, scored.classes, model.rule, decision=model.decision)
    write_about(about_file(folder), read_about(folder).updated(int8_cost=cost))


def _samples(
    run: RunFolder, model: SelectiveModel[Network], goal: Goal, data: Any
) -> tuple[Sample, Sample | None]:
    """Return the examples to calibrate on, and any test examples.

    The former are those that set the run's threshold, if its source or `data` has them, or else
    those of `data`. That may be examples which are read already, as a project's checks are.
    """
    settings, last = run.config().data, run.record().calibration
    own = settings.validation_source or settings.source
    source = (last.source if last else own) if data is None else data
    stored, test = stored_sample(run, last.source if last else None), run.predictions("test")
    try:
        examples = data if isinstance(data, Examples) else read_new_data(run, source or "")
    except InputError as error:
        if data is not None:
            raise
        raise _lacking(f"That cannot be read: {error}") from error
    if not (held_out := _found(stored, examples)):
        if data is None:
            raise _lacking(f"{source} no longer holds them all.")
        new = new_sample(run, model, data, goal, skip_trained=None)
        held_out, test = Sample(new.examples.inputs, new.predictions), new.test
    name = "the project's pool" if isinstance(data, Examples) else name_of(source)
    say(f"Setting int8's threshold on {len(held_out.predictions):,} examples of {name}.")
    tested = _found(test := test and test.unspent(), examples)
    if test and not tested:
        with contextlib.suppress(InputError):  # then the held-out examples show the cost
            tested = _found(test, read_new_data(run, settings.test_source or settings.source or ""))
    return held_out, tested


def _lacking(cause: str) -> InputError:
    return InputError(
        f"--int8 sets its threshold anew, on the data that set the run's. {cause}\nGive --data "
        "with that data, or with other labelled examples that the model has not seen."
    )


def _found(predictions: Predictions | None, examples: Examples) -> Sample | None:
    """Find the inputs of the predictions among the examples, or return None if any is missing."""
    if not predictions or (rows := find_rows(predictions.hashes.content, examples.hashes)) is None:
        return None
    return Sample(examples.take(rows).inputs, predictions)
