"""An int8 export. It is another model, so its rule is made anew from its own scores."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr import files
from keras_selcurr.commands.new_data import name_of, read_new_data, read_unseen, with_near_copies
from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.export import about_file, write_export
from keras_selcurr.export.answers import Answers
from keras_selcurr.export.checking import check_answers
from keras_selcurr.export.runtimes import RUNTIMES
from keras_selcurr.pipeline.calibrate import predicted, spending, vetted
from keras_selcurr.progress import say, warn
from keras_selcurr.runs import held_out as stored
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.selection.metrics import counts
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal

_TRIED = 64


@dataclass(frozen=True)
class Sample:
    """Labelled inputs, with the float32 model's predictions and their roles."""

    inputs: Any
    predictions: Predictions


@dataclass(frozen=True)
class Evidence:
    """`model` is the float32 one with the same goal on the same `held_out` examples."""

    model: SelectiveModel
    goal: Goal
    held_out: Sample
    test: Sample | None


def gather(run: RunFolder, model: SelectiveModel, data: Any) -> Evidence:
    """The examples that set the run's threshold, from its source or from `data`. Or new ones."""
    if (goal := model.rule.goal) is None:
        raise InputError(
            f"--int8 needs a coverage or a risk to set its threshold by, and {run.path} has none. "
            f"You can {run.export_remedy}"
        )
    settings, metrics, validation = run.config().data, run.metrics(), stored.validation(run)
    last, test = metrics["calibration"], run.predictions("test")
    own = stored.calibration(run) if last else validation
    own = own and with_near_copies(run, own, last and last["source"])
    source = (last["source"] if last else settings.source) if data is None else data
    try:
        examples = read_new_data(run, source or "")
    except InputError as error:
        if data is not None:
            raise
        raise _lacking(f"That cannot be read: {error}") from error
    if not (held_out := _found(own, examples)):
        if data is None:
            raise _lacking(f"{source} no longer holds them all.")
        new, rows = read_unseen(run, data, goal, skip_trained=None)
        predictions = predicted(model, new).with_rows(**rows)
        test = test and spending(test, predictions)
        predictions, bias = vetted(model, last or metrics["validation"], predictions, goal)
        held_out = Sample(new.inputs, predictions)
        if bias:
            warn(bias)
        with contextlib.suppress(NotCertifiedError):
            model = model.calibrated(predictions, goal)
    say(f"Setting int8's threshold on {len(held_out.predictions):,} examples of {name_of(source)}.")
    tested = _found(test := test and test.unspent(), examples)
    if test and not tested:
        with contextlib.suppress(InputError):  # then the held-out examples show the cost
            tested = _found(test, read_new_data(run, settings.test_source or settings.source or ""))
    return Evidence(model, goal, held_out, tested)


def _lacking(cause: str) -> InputError:
    return InputError(
        f"--int8 sets its threshold anew, on the data that set the run's. {cause}\nGive --data "
        "with that data, or with other labelled examples that the model has not seen."
    )


def _found(predictions: Predictions | None, examples: Examples) -> Sample | None:
    """If every one of the predicted examples is among these."""
    if not predictions or not np.isin(wanted := predictions.rows["hashes"], examples.hashes).all():
        return None
    order = np.argsort(examples.hashes)
    rows = order[np.searchsorted(examples.hashes, wanted, sorter=order)]
    return Sample(examples.take(rows).inputs, predictions)


def quantise(model: SelectiveModel, folder: Path, format: str, evidence: Evidence) -> None:
    """Write it twice: for its scores, and with the rule that follows."""
    write_export(model, folder, format, int8=True)
    draft, held_out = RUNTIMES[format](folder), evidence.held_out
    answers = draft.answer(held_out.inputs)
    scored = _scored(model, held_out.predictions, answers)
    try:
        model = model.calibrated(scored, evidence.goal)
    except NotCertifiedError as error:
        raise NotCertifiedError(
            f"In int8, this model cannot keep the run's promise. {error}"
        ) from None
    shown = evidence.test or held_out
    own = _scored(model, shown.predictions, draft.answer(shown.inputs)) if evidence.test else scored
    cost = {
        "split": "test" if evidence.test else "held-out",
        "float32": counts(shown.predictions.by(model.selector), evidence.model.rule),
        "int8": counts(own, model.rule),
    }
    del draft
    files.remove(folder)
    write_export(model, folder, format, int8=True)
    expected = vars(answers) | {
        "label_index": scored.predicted,
        "accept": model.rule.accepts(scored),
    }
    got = RUNTIMES[format](folder).answer(held_out.inputs[:_TRIED])
    tried = {name: values[:_TRIED] for name, values in expected.items()}
    check_answers(format, got, tried, scored.classes, model.rule)
    about = files.read_json(about_file(folder)) | {"int8_cost": cost}
    files.write_text(about_file(folder), files.to_json(about))


def _scored(model: SelectiveModel, before: Predictions, answers: Answers) -> Predictions:
    """The same examples in the same roles, with the export's own outputs."""
    logits = np.log(np.maximum(answers.probabilities, np.finfo(np.float32).tiny), dtype=float)
    rows = {k: v for k, v in before.rows.items() if not k.startswith(("score_", "g_accepts"))}
    rows[f"score_{model.selector}"] = answers.confidence
    rows |= {"foreign": answers.foreign} if model.gate else {}
    scored = replace(before, logits=logits, probabilities=answers.probabilities, rows=rows)
    return scored.by(model.selector)
