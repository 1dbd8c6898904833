"""An attempt's model once its checks are answered: its certificate, its run and its labels."""

import time
from dataclasses import fields, replace
from typing import Any

import numpy as np

from keras_selcurr import files
from keras_selcurr.arrays import Arrays
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.data.job import Job, SplitInputs
from keras_selcurr.data.readers import reader_of
from keras_selcurr.labelling.learner import CHECK_SELECTOR, Labels, Learner, likeliest
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.models.blend.fitting import Blend
from keras_selcurr.models.blend.problem import chunks
from keras_selcurr.progress import Progress
from keras_selcurr.runs.config.load import IN_MEMORY
from keras_selcurr.runs.facts import Extra
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, Bound, Outcome
from keras_selcurr.selection.model import ModelRecord, SelectiveModel
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.records import Counts
from keras_selcurr.selection.roles import Roles
from keras_selcurr.selection.rules.certificate import ThresholdCounts, refusal
from keras_selcurr.selection.rules.rule import Goal, Rule
from keras_selcurr.tag_sets import SEPARATOR
from keras_selcurr.workflows.finish import fit_without_threshold
from keras_selcurr.workflows.prepare import dataset
from keras_selcurr.workflows.publish import publish_first
from keras_selcurr.workflows.thresholds import Result, first_rule, predicted

_OF_THE_RULE = {"selector", "expected", *(field.name for field in fields(Rule))}


class CheckedModel:
    """An attempt's model as a run would ship it, measured on the checks.

    `answers` has the answer for each checked row, or None for a skip, in the `names` that the
    attempt's classes had when they were locked.
    """

    def __init__(
        self,
        learner: Learner,
        attempt: Attempt,
        learnt: Labels,
        names: list[str],
        answers: dict[int, str | None],
    ) -> None:
        self._pool, self._attempt, self._learnt = learner.pool, attempt, learnt
        pool, began = learner.pool, time.perf_counter()
        self._blend = learner.fit(learnt, attempt.people)
        seconds = time.perf_counter() - began
        drawn = pool.order[attempt.start : attempt.end]
        self._job = job = self._job_on(drawn)
        encoder = pool.encoder(job.config, reader_of(job.facts))
        from keras_selcurr.training.fitters import FitResult  # it needs TensorFlow

        features = SplitInputs(pool.features[learnt.rows], pool.features[drawn])
        self._fitted = fitted = FitResult.of_blend(job, encoder, self._blend, features, seconds)
        roles = self._roles(drawn)
        model, batches = fit_without_threshold(
            job, fitted.network, fitted.out_of_fold, features, roles
        )
        checked = predicted(model, job.splits.validation, roles, batches)
        checked = _with_answers(checked, drawn, names, answers)
        goal = Goal(None, attempt.max_risk, job.config.delta, dict.fromkeys(attempt.shut, 0))
        model = model.selecting(CHECK_SELECTOR, checked).aiming(goal)
        ranked, self._bounds = model.ranked(checked), list[Bound]()
        if attempt.reserve:
            counts = ThresholdCounts.of(ranked, replace(goal, delta=attempt.reserve))
            self._bounds = [Bound(max_risk=r, coverage=c) for r, c in counts.bounds.values() if c]
        if attempt.is_retargeted:
            rule = counts.bounded(attempt.max_risk) or Rule()
            model = model.with_rule(checked, replace(rule, accept=model.decision.accept))
            self.result = Result(model, checked)
        else:
            model, reason = first_rule(model, checked, CHECK_SELECTOR, goal)
            self.result = Result(model, checked, refusal=reason)
        validation = replace(job.splits.validation, labels=checked.labels)
        data = dataset(job.facts, replace(job.splits, validation=validation), 0, tunes=False)
        self._job = Job(job.config, data)

    @property
    def outcome(self) -> Outcome:
        model, checked = self.result.model, self.result.validation
        assert checked is not None and checked.unasked is not None
        if model.expected and model.rule.threshold is not None:
            return outcome_of(model.expected).updated(bounds=self._bounds)
        asked, attempt = model.ranked(checked).take(~checked.unasked), self._attempt
        reason = refusal(attempt.max_risk, attempt.delta, int(asked.roles.certify.sum()))
        wrong = asked.wrong.sum()
        return Outcome(reason=reason, accepted=len(asked), wrong=wrong, bounds=self._bounds)

    def publish(self, run: RunFolder) -> None:
        """Write an ordinary run. With no certificate, raise NotCertifiedError after that."""
        from keras_selcurr.workflows.fit import store_fit  # it needs TensorFlow

        with run.locked():
            run.check_writable(replace=True)
            target = run.begin(self._job.config, self._job.facts)
            store_fit(target, self._fitted)
            publish_first(target, self._job, self.result)

    def pool_answers(self) -> Arrays:
        return pool_answers(self._pool, self.result.model, self._blend, self._learnt)

    def _job_on(self, drawn: np.ndarray) -> Job:
        pool, attempt, learnt = self._pool, self._attempt, self._learnt
        train = pool.training_examples(learnt.rows, learnt.labels)
        unknown = pool.training_examples(
            drawn, np.zeros((len(drawn), *learnt.labels.shape[1:]), learnt.labels.dtype)
        )
        extra = Extra(examples=len(train) - attempt.people) if len(train) > attempt.people else None
        facts = pool.record.facts.model_copy(update={"classes": attempt.classes, "extra": extra})
        settings = {
            "data.source": IN_MEMORY,
            "max_risk": attempt.max_risk,
            "delta": attempt.reserve if attempt.is_retargeted else attempt.delta,
            "selector": CHECK_SELECTOR,
            "class_risk": dict.fromkeys(attempt.shut, 0),
        }
        config = pool.config.updated(settings)
        return Job(config, dataset(facts, Splits(train, unknown, _none(unknown)), 0, tunes=False))

    def _roles(self, drawn: np.ndarray) -> Roles:
        """Give the drawn rows their roles. Copies of earlier attempts' checks have now taught."""
        hashes, trained = self._pool.hashes.take(drawn), self._job.data.trained
        roles, is_new = self._pool.roles.take(drawn), ~trained.share_group(hashes)
        distinct = roles.without_copies(hashes, trained).certify
        certify = np.where(self._pool.stock[drawn], roles.certify, distinct)
        return replace(roles, certify=certify & is_new, drawn=roles.drawn & is_new)


def outcome_of(counts: Counts) -> Outcome:
    coverage = counts.accepted / counts.examples
    return Outcome(coverage=coverage, accepted=counts.accepted, wrong=counts.accepted_errors)


def rule_digest(record: ModelRecord) -> str:
    """Return a digest that changes with any calibration, and not with steering."""
    rule = record.with_rule(record.certified_rule)
    return files.digest(rule.model_dump(mode="json", include=_OF_THE_RULE))


def pool_answers(pool: Pool, model: SelectiveModel[Any], blend: Blend, learnt: Labels) -> Arrays:
    """Return each row's `likeliest` classes, its answer, and whether it is `accepted`.

    A row that the model's `blend` learnt under a guessed label is predicted as if it had not been
    there, and so are its copies outside the part that is set aside.
    """
    parts = []
    with Progress("Labelling the pool", len(pool)) as progress:
        for rows in chunks(np.arange(len(pool))):
            inputs = pool.examples.take(rows).inputs
            for batch in model.predictor.outputs(inputs, "", pool.features[rows]):
                answer = model.answer(batch)
                top, own = likeliest(np.asarray(batch.logits)), answer[pool.target.output]
                parts.append((top, np.asarray(answer["accept"]), np.asarray(own)))
            progress.advance(len(rows))
    top, accepted, answers = map(np.concatenate, zip(*parts, strict=True))
    own = learnt.rows
    is_guessed = (np.arange(len(own)) >= (blend.problem.trusted or 0)) & (own < len(pool))
    copies, guessed = pool.hashes.copies, np.flatnonzero(is_guessed)
    rows = np.flatnonzero(np.isin(copies, copies[own[guessed]]) & ~pool.aside)
    places = {int(copies[own[at]]): place for place, at in enumerate(guessed)}
    logits = blend.out_of_fold(guessed)[[places[key] for key in copies[rows].tolist()]]
    top[rows], accepted[rows] = likeliest(logits), False
    if model.selectors[model.selector].suits(HeadOutputs(logits)):  # or they stay open
        fair = replace(model, gate=None).answer(HeadOutputs(logits))
        accepted[rows], answers[rows] = fair["accept"], fair[pool.target.output]
    return {"likeliest": top.astype(np.int16), "accepted": accepted, pool.target.output: answers}


def _none(like: Examples) -> Examples:
    return like.take(np.zeros(len(like), bool))


def _with_answers(
    p: Predictions, drawn: np.ndarray, names: list[str], answers: dict[int, str | None]
) -> Predictions:
    """Label the drawn rows. One with no answer among the classes gets the model's second choice."""
    typed = [answers.get(row) for row in drawn.tolist()]
    if p.target.blank_is_answer:
        typed = ["" if answer == NONE_OF_THESE else answer for answer in typed]
    is_answered = np.array([answer is not None for answer in typed])
    given, is_unknown = p.target.read("", [answer or "" for answer in typed], names, SEPARATOR)
    labels, is_known = p.target.second_choice(p.logits), is_answered & ~is_unknown
    labels[is_known] = given[is_known]
    return replace(p, labels=labels, unasked=~np.isin(drawn, list(answers)))
