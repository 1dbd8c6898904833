"""Write everything that depends on the threshold, as one change."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from keras_selcurr import files
from keras_selcurr.runs.damage import seal
from keras_selcurr.runs.facts import FORMAT
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.predictions_file import write_predictions
from keras_selcurr.stats.decision import Decision
from keras_selcurr.stats.metrics import evaluate
from keras_selcurr.stats.predictions import Predictions
from keras_selcurr.stats.tuning import Tuning
from keras_selcurr.workflows.views import run_view

if TYPE_CHECKING:
    from keras_selcurr.serving.network import Network


@dataclass(frozen=True)
class Outcome:
    """`notes` go into metrics.json as they are. An import without data has no predictions."""

    tuning: Tuning
    decision: Decision
    validation: Predictions | None
    test: Predictions | None
    notes: dict[str, Any]
    calibration: Predictions | None = None


def publish(run: RunFolder, network: "Network | None", outcome: Outcome) -> None:
    """Without a network, no SavedModel is written."""
    # Slow to import, and calibrate may refuse before it needs them.
    from keras_selcurr.report.pages import run_page
    from keras_selcurr.serving.export import export

    config, facts, decision = run.config(), run.facts(), outcome.decision
    splits = {
        name: predictions.ranked_by(predictions.scores[decision.selector])
        for name, predictions in (("validation", outcome.validation), ("test", outcome.test))
        if predictions is not None
    }
    usable = {name: part for name, p in splits.items() if len(part := p.unspent())}
    metrics = {
        "format": FORMAT,
        "method": config.method,
        "body": config.body,
        "classes": facts.classes,
        **dataclasses.asdict(decision),
        **dataclasses.asdict(outcome.tuning),
        "reason": None,
        "calibration": None,
        "validation": None,
        "test": None,
        **{name: evaluate(part, decision.threshold) for name, part in usable.items()},
        "data": {"examples": facts.examples, "fingerprint": files.digest(facts.fingerprints)},
        **outcome.notes,
    }
    page = run_page(run_view(run, metrics, usable.get("test"), metrics["test"]))
    with run.update() as staged:
        for name, predictions in splits.items():
            write_predictions(staged.predictions_file(name), predictions)
        if outcome.calibration is not None:
            write_predictions(staged.predictions_file("calibration"), outcome.calibration)
        if network and decision.threshold is not None:
            export(network, outcome.tuning, decision, staged.saved_model)
            seal(staged.saved_model, staged.export_checksums)
        files.write_text(staged.report_file, page)
        files.write_text(staged.metrics_file, files.to_json(metrics))
