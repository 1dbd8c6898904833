"""A project's result: the test of an attempt, and a run and labels that agree with it.

Whoever calls these holds the project's lock.
"""

import contextlib

from keras_selcurr.errors import InputError, NotCertifiedError
from keras_selcurr.labelling.checked import CheckedModel, outcome_of, pool_answers, rule_digest
from keras_selcurr.labelling.learner import Labels, Learner
from keras_selcurr.labelling.results import Results
from keras_selcurr.labelling.standing import Standing
from keras_selcurr.models.network import load_selective
from keras_selcurr.progress import warn
from keras_selcurr.report.promises import promises
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.projects import Attempt, Bound
from keras_selcurr.runs.records import RunRecord


def conclude(standing: Standing, learner: Learner, results: Results, attempt: Attempt) -> None:
    """Test a locked attempt, and give the run its model if that is the best so far."""
    store, learnt = standing.store, _learnt(standing, attempt)
    model = CheckedModel(learner, attempt, learnt, *standing.locked_answers(attempt))
    attempt, own = attempt.updated(outcome=model.outcome), standing.published
    if attempt.coverage is not None and not attempt.is_retargeted:
        attempt = attempt.updated(
            passed=Bound(max_risk=attempt.max_risk, coverage=attempt.coverage)
        )
    is_own = own is not None and own.number == attempt.number
    is_better = is_own or standing.is_bettered_by(attempt.max_risk, attempt.coverage)
    # A run that accepts something is never replaced by one that does not.
    is_written = is_better and (attempt.coverage is not None or not results.run.has_threshold)
    if is_written:
        with results.writing_run() as run, contextlib.suppress(NotCertifiedError):
            model.publish(run)  # the outcome has the reason for any refusal
    elif best := standing.best:
        warn(f"This attempt does not beat attempt {best.number}, so the run stays as it is.")
    answers = model.pool_answers() if is_written and attempt.coverage is not None else None
    with store.transaction():
        if answers:
            store.put_arrays(f"answers-{attempt.number}", answers)
        if is_written:
            store.put("published", attempt.number)
            store.put("followed", rule_digest(model.result.model.record()))
        elif is_own:  # it was built again, on another processor, and no longer passes
            store.put("published", None)
        standing.keep(attempt)
        store.drop_waiting()


def differing_record(standing: Standing, results: Results) -> RunRecord | None:
    """Return the run's record if it was calibrated, or a class renamed, since the two agreed."""
    attempt, record = standing.published, _record(standing, results.run)
    if not (attempt and record):
        return None
    is_followed = rule_digest(record) == standing.store.get("followed")
    return None if is_followed and record.classes == attempt.classes else record


def catch_up(standing: Standing, learner: Learner, results: Results, record: RunRecord) -> None:
    """Write the run with its new class names, or label the pool by its calibrated `record`."""
    store, attempt = standing.store, standing.published
    assert attempt and attempt.outcome
    if record.classes != attempt.classes:
        conclude(standing, learner, results, attempt)
        return
    model, learnt = load_selective(results.run), _learnt(standing, attempt)
    answers = pool_answers(learner.pool, model, learner.fit(learnt, attempt.people), learnt)
    assert record.expected
    outcome = outcome_of(record.expected).updated(
        bounds=attempt.outcome.bounds, calibrated=promises(model.rule, model.decision)
    )
    max_risk = record.certificate.max_risk if record.certificate else 1
    with store.transaction():
        store.put_arrays(f"answers-{attempt.number}", answers)
        store.put("followed", rule_digest(record))
        standing.keep(attempt.updated(max_risk=max_risk, outcome=outcome))
        if record.certificate and not standing.unfinished:
            standing.change_terms(max_risk=max_risk)


def _record(standing: Standing, run: RunFolder) -> RunRecord | None:
    """Read the record of the project's run, unless it is gone, damaged or of another model."""
    attempt, unfinished = standing.published, standing.unfinished
    if not attempt or (unfinished and unfinished.locked):  # that one may be half written
        return None
    with contextlib.suppress(InputError):
        is_own = run.facts().examples.get("validation") == attempt.end - attempt.start
        return run.record() if is_own else None
    return None


def _learnt(standing: Standing, attempt: Attempt) -> Labels:
    stored = standing.store.arrays(f"learnt-{attempt.number}")
    return Labels(stored["rows"], stored["labels"], len(attempt.classes), stored["places"])
