"""A selector and a rule from held-out examples, if those are unseen and a fair sample."""

from collections.abc import Sequence

import numpy as np

from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import InputError, NotCertifiedError, listed
from keras_selcurr.progress import warn
from keras_selcurr.selection.eligibility import NO_SAMPLE, Marks, Rows, certifying_nothing
from keras_selcurr.selection.metrics import Metrics, coverage_drifted
from keras_selcurr.selection.model import SelectiveModel
from keras_selcurr.selection.outputs import Outputs, joined
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.selectors import AUTO

# A sample is lopsided if it has less than this part of the accepted, or abstained, share expected.
_LOPSIDED = 0.15


def tuned(
    model: SelectiveModel,
    batches: Sequence[Outputs],
    labels: np.ndarray,
    tune: np.ndarray,
    scale: bool = True,
) -> SelectiveModel:
    """On any `tune` rows of its own validation split."""
    return model.tuned(joined(batches, tune), labels[tune], scale) if tune.any() else model


def selector_for(wanted: str, validation: Predictions, out_of_fold: Predictions | None) -> str:
    """What `auto` comes to, on predictions that never certify. Another name must have a score."""
    return (out_of_fold if out_of_fold and wanted == AUTO else validation).by(wanted).selector


def first_rule(
    model: SelectiveModel, validation: Predictions, selector: str, goal: Goal
) -> tuple[SelectiveModel, str | None]:
    """Where nothing can be certified the model is kept, with no threshold, beside the reason."""
    model = model.selecting(selector, validation)
    try:
        return model.calibrated(validation, goal), None
    except NotCertifiedError as error:
        return model, str(error)


def predicted(model: SelectiveModel, examples: Examples) -> Predictions:
    batches = model.predictor.outputs(examples.inputs, "Predicting")
    return named(model.predictions(batches, examples.labels), examples)


def named(predictions: Predictions, examples: Examples) -> Predictions:
    return predictions.with_rows(examples=examples.names.astype(str), hashes=examples.hashes)


def unseen(
    examples: Examples, trained: Marks, tuning: Marks, skip_trained: bool | None
) -> tuple[Examples, Rows]:
    """The examples that the model did not train on, with their marks and roles.

    `skip_trained` is None for a command that has no such flag.
    """
    marks = examples.marks()
    seen = trained.include(marks, examples.groups)
    if seen.all() or (seen.any() and not skip_trained):
        own = np.isin(marks.hashes, trained.hashes)
        related = f"the groups of {(seen & ~own).sum():,}"
        counts = [f"{own.sum():,}"] * bool(own.any()) + [related] * bool((seen & ~own).any())
        other = "" if skip_trained is None else ", or add --skip-trained to leave those out"
        raise InputError(
            "Calibration needs examples and groups that the model has not seen, but it trained on "
            f"{' and on '.join(counts)} of these {len(examples):,} "
            f"({listed(examples.names[seen], 3)}). Give held-out data{other}."
        )
    # An input that repeats may do so in use too, so a certificate must still hold with it counted.
    repeated = _repeats(marks.hashes, marks.hashes) | _repeats(marks.hashes, trained.hashes)
    kept = ~seen | (repeated & ~trained.share_group(marks))
    examples = examples.take(kept)
    return examples, examples.roles(trained + tuning) | {"surplus": seen[kept]}


def _repeats(hashes: np.ndarray, among: np.ndarray) -> np.ndarray:
    values, counts = np.unique(among, return_counts=True)
    return np.isin(hashes, values[counts > 1])


def spending(test: Predictions, calibrating: Predictions) -> Predictions:
    """Test examples that help to choose the threshold stop counting as test examples."""
    used = np.isin(test.rows["hashes"], calibrating.rows["hashes"])
    if not used.any():
        return test
    warn(f"{used.sum():,} of these are in the run's test split, and now leave its test figures.")
    return test.with_rows(spent=used | test.rows.get("spent", False))


def vetted(
    model: SelectiveModel, expected: Metrics | None, new: Predictions, goal: Goal
) -> tuple[Predictions, str | None]:
    """New examples in the roles that they may have, and a warning if the threshold picked them.

    Examples that it accepted show nothing of those below it, so they never certify.
    """
    if expected is None or model.rule.threshold is None or not (seen := model.measure(new)):
        return new, None
    for verb, share, usual in (
        ("abstained on", 1 - seen["coverage"], 1 - expected["coverage"]),
        ("accepted", seen["coverage"], expected["coverage"]),
    ):
        if 1 - share < _LOPSIDED * (1 - usual) and coverage_drifted(expected, seen):
            found = (
                f"Nearly all of these examples were {verb} by the run ({share:.0%}, where "
                f"{usual:.0%} is usual). If they were picked for that, they are no fair sample"
            )
            if verb == "accepted" and share == 1:
                if goal.max_risk:
                    raise InputError(f"{found}, and cannot certify. {NO_SAMPLE}")
                new = new.with_rows(**certifying_nothing(new.rows))
            advice = "Label a random sample of all inputs."
            return new, f"{found}, and a threshold from them means nothing. {advice}"
    return new, None
