"""A new threshold or selector for a finished run."""

import os
from typing import Any

import numpy as np

from keras_selcurr.config.load import source_name
from keras_selcurr.data.examples import Examples
from keras_selcurr.errors import InputError, listed
from keras_selcurr.progress import warn
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.serving.network import Network
from keras_selcurr.stats.decision import Goal, choose_selector, decide
from keras_selcurr.stats.metrics import evaluate
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.tuning import divide
from keras_selcurr.workflows import new_data
from keras_selcurr.workflows.calibrate_file import calibration_result
from keras_selcurr.workflows.goals import require_goal, stored_goal
from keras_selcurr.workflows.publish import Outcome, publish


def calibrate_run(
    run: RunFolder,
    goal: Goal | None,
    selector: str | None,
    source: str | os.PathLike[str] | None,
    skip_trained: bool,
    body: str | None,
) -> dict[str, Any]:
    with run.locked():
        metrics, validation, test = (
            run.metrics(),
            run.predictions("validation"),
            run.predictions("test"),
        )
        goal = require_goal(goal or (stored_goal(metrics) if selector or source else None))
        if validation is None and (source is None or selector == "auto"):
            raise InputError(
                f"{run.path} was imported without data, so it has no validation predictions. Give "
                "--data with held-out examples, and a selector other than auto."
            )
        network, held_out = None, validation
        if source is not None:
            examples = _unseen(run, new_data.read_new_data(run, source, "validation"), skip_trained)
            network = Network.of_run(run, body)
            held_out = new_data.predict_new_data(run, network, examples)
            held_out = held_out.with_rows(certify=_may_certify(examples, validation))
            test = test and _without(test, examples)
        assert held_out is not None
        selector = choose_selector(validation or held_out, selector or metrics["selector"])
        held_out = held_out.ranked_by(held_out.scores[selector])
        decision = decide(held_out, selector, goal)
        figures = evaluate(held_out, decision.threshold)
        notes = {
            k: v for k, v in metrics.items() if k in ("versions", "devices", "workers", "speed")
        }
        if source is not None:
            notes["calibration"] = {"source": source_name(source), **figures}
        outcome = Outcome(new_data.stored_tuning(metrics), decision, validation, test, notes)
        publish(run, network or Network.of_run(run, body), outcome)
    return calibration_result(decision, figures)


def _unseen(run: RunFolder, examples: Examples, skip: bool) -> Examples:
    trained = new_data.was_trained_on(run, examples)
    if trained.all() or (trained.any() and not skip):
        raise InputError(
            f"Calibration needs examples that the model has not seen, but it trained on "
            f"{trained.sum():,} of these {len(examples):,} ({listed(examples.names[trained], 3)}). "
            "Give held-out data, or add --skip-trained to leave those out."
        )
    return examples.take(~trained)


def _may_certify(examples: Examples, validation: Predictions | None) -> np.ndarray:
    """One of each group, unless the run's selector and temperature were tuned on it."""
    tuned_on = validation.rows["hashes"][validation.rows["tune"]] if validation else []
    tuned_groups = examples.groups[np.isin(examples.hashes, tuned_on)]
    return divide(examples.groups, 0, tune_share=0)["certify"] & ~np.isin(
        examples.groups, tuned_groups
    )


def _without(test: Predictions, calibrating: Examples) -> Predictions:
    """Test examples that help to choose the threshold stop counting as test examples."""
    used = np.isin(test.rows["hashes"], calibrating.hashes)
    if not used.any():
        return test
    warn(f"{used.sum():,} of these are in the run's test split, and now leave its test figures.")
    return test.with_rows(spent=used | test.rows.get("spent", False))
