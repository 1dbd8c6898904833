"""An attempt's model once its checks are answered: its certificate, its run and its labels."""

import itertools
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from keras_selcurr import files
from keras_selcurr.arrays import Arrays
from keras_selcurr.data.examples import Examples, Splits
from keras_selcurr.data.job import Job, SplitInputs
from keras_selcurr.data.readers import reader_of
from keras_selcurr.labelling.learner import Labels, Learner, likeliest
from keras_selcurr.models.network import Network
from keras_selcurr.models.solving.heads import SolvedHead
from keras_selcurr.models.solving.ridge import chunks
from keras_selcurr.models.solving.solution import linear_approximation
from keras_selcurr.models.views.blend import Blended
from keras_selcurr.progress import Progress
from keras_selcurr.runs.config.load import IN_MEMORY
from keras_selcurr.runs.facts import Extra
from keras_selcurr.runs.folder import RunFolder
from keras_selcurr.runs.projects import NONE_OF_THESE, Attempt, Outcome
from keras_selcurr.selection.answers import answers_in
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.predictor import HeadOutputs
from keras_selcurr.selection.roles import Roles
from keras_selcurr.selection.rules.rule import Goal
from keras_selcurr.selection.tasks import HAS_TAG
from keras_selcurr.tag_sets import SEPARATOR, labels_named
from keras_selcurr.workflows.finish import untested
from keras_selcurr.workflows.prepare import dataset
from keras_selcurr.workflows.publish import publish_first
from keras_selcurr.workflows.thresholds import Result, first_rule, predicted

if TYPE_CHECKING:
    from keras_selcurr.models.encoder import BodyEncoder

# It is fixed, as the checks are chosen by it, and chosen examples are no guide to another.
_SELECTOR = "softmax"


class CheckedModel:
    """An attempt's model as a run would ship it, measured on the checks.

    `answers` has the answer for each checked row, or None for a skip.
    """

    def __init__(
        self, learner: Learner, attempt: Attempt, learnt: Labels, answers: dict[int, str | None]
    ) -> None:
        self._pool, self._attempt, self._learnt = learner.pool, attempt, learnt
        pool, began = learner.pool, time.perf_counter()
        self._solved = learner.fit(learnt, attempt.people)
        self._seconds = time.perf_counter() - began
        drawn = pool.order[attempt.start : attempt.end]
        self._job = job = self._job_on(drawn)
        network, self._out_of_fold = self._network(pool.encoder(job.config, reader_of(job.facts)))
        features = SplitInputs(pool.features[learnt.rows], pool.features[drawn])
        roles = self._roles(drawn)
        model, batches = untested(job, network, self._out_of_fold, features, roles)
        checked = _with_answers(
            predicted(model, job.splits.validation, roles, batches), drawn, answers
        )
        goal = Goal(None, job.config.max_risk, attempt.delta, dict.fromkeys(attempt.shut, 0))
        model, refusal = first_rule(model, checked, _SELECTOR, goal)
        self.result = Result(model, checked, refusal=refusal)
        validation = replace(job.splits.validation, labels=checked.labels)
        data = dataset(job.facts, replace(job.splits, validation=validation), 0, tunes=False)
        self._job = Job(job.config, data)

    @property
    def outcome(self) -> Outcome:
        if (counts := self.result.model.expected) is None:
            return Outcome(reason=self.result.refusal)
        coverage = counts.accepted / counts.examples
        return Outcome(coverage=coverage, accepted=counts.accepted, wrong=counts.accepted_errors)

    def publish(self, run: RunFolder) -> None:
        """Write an ordinary run. With no certificate, raise NotCertifiedError after that."""
        with run.locked():
            run.check_writable(replace=True)
            target = run.begin(self._job.config, self._job.facts)
            cost = {"scoring_seconds": 0.0, "fitting_seconds": self._seconds}
            files.write_text(target.cost_file, files.to_json(cost))
            files.write_arrays(target.out_of_fold_file, self._out_of_fold.arrays())
            files.write_text(target.solved_file, files.to_json(self._solved.chosen))
            self.result.model.predictor.save(target)
            publish_first(target, self._job, self.result)

    def pool_answers(self) -> Arrays:
        """Return each row's `likeliest` classes, any tags, and whether it is `accepted`.

        A row that the model learnt under a guessed label is predicted as if it had not been there,
        and so are its copies outside the part that is set aside.
        """
        pool, model = self._pool, self.result.model
        parts = []
        with Progress("Labelling the pool", len(pool)) as progress:
            for rows in chunks(np.arange(len(pool))):
                inputs = pool.examples.take(rows).inputs
                for batch in model.predictor.outputs(inputs, "", pool.features[rows]):
                    answer = model.answer(batch)
                    top, own = likeliest(np.asarray(batch.logits)), answers_in(answer)
                    parts.append((top, np.asarray(answer["accept"]), np.asarray(own)))
                progress.advance(len(rows))
        top, accepted, answers = map(np.concatenate, zip(*parts, strict=True))
        own = self._learnt.rows
        is_guessed = (np.arange(len(own)) >= self._attempt.people) & (own < len(pool))
        copies, kept = pool.hashes.copies, self._solved.kept
        places = {int(copies[own[at]]): place for place, at in enumerate(kept) if is_guessed[at]}
        rows = np.flatnonzero(np.isin(copies, copies[own[is_guessed]]) & ~pool.aside)
        at = np.array([places.get(key, -1) for key in copies[rows].tolist()], int)
        logits = self._solved.logits[at]
        fair = replace(model, gate=None).answer(HeadOutputs(logits))
        top[rows], accepted[rows] = likeliest(logits), fair["accept"] & (at >= 0)
        answers[rows] = answers_in(fair)
        tags = {HAS_TAG: answers} if model.task.has_tags else {}
        return {"likeliest": top.astype(np.int16), "accepted": accepted, **tags}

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
            "delta": attempt.delta,
            "selector": _SELECTOR,
            "class_risk": dict.fromkeys(attempt.shut, 0),
        }
        config = pool.config(len(train), len(attempt.classes)).updated(settings)
        return Job(config, dataset(facts, Splits(train, unknown, _none(unknown)), 0, tunes=False))

    def _roles(self, drawn: np.ndarray) -> Roles:
        """Give the drawn rows their roles. Copies of earlier attempts' checks have now taught."""
        hashes, trained = self._pool.hashes.take(drawn), self._job.data.trained
        roles, is_new = self._pool.roles.take(drawn), ~trained.share_group(hashes)
        distinct = roles.without_copies(hashes, trained).certify
        certify = np.where(self._pool.stock[drawn], roles.certify, distinct)
        return replace(roles, certify=certify & is_new, drawn=roles.drawn & is_new)

    def _network(self, encoder: "BodyEncoder") -> tuple[Network, Predictions]:
        """Put the solved heads on the encoder's body. Return the out-of-fold predictions too."""
        from keras_selcurr.models.heads import BlendHeads, assign_solved

        job, solved, labels = self._job, self._solved, self._learnt.labels
        head = SolvedHead(solved, solved.selection_problem(labels, job.task).solve(), labels)
        heads = None
        if isinstance(solved, Blended):
            heads = BlendHeads(job.config.objective, len(job.facts.classes), fitted=solved)
        network = Network.untrained(job.config, encoder.encoding, encoder.body, heads)
        dense = self._pool.dense(self._learnt.rows)
        assign_solved(network.heads, head, linear_approximation(dense, solved.kept, solved.logits))
        out_of_fold = head.out_of_fold(job.facts.classes, job.task, self._attempt.people)
        names = job.splits.train.names[out_of_fold.training_rows].astype(str)
        return network, replace(out_of_fold, names=names)


def _none(like: Examples) -> Examples:
    return like.take(np.zeros(len(like), bool))


def _with_answers(p: Predictions, drawn: np.ndarray, answers: dict[int, str | None]) -> Predictions:
    """Label the drawn rows. One with no answer among the classes gets the model's second choice."""
    typed, known = [answers.get(row) for row in drawn.tolist()], set(p.classes)
    if p.task.has_tags:
        typed = ["" if tags == NONE_OF_THESE else tags for tags in typed]
        is_known = [tags is not None and {*tags.split(SEPARATOR)} <= known | {""} for tags in typed]
        least_sure = np.abs(p.logits).argmin(axis=1)
        labels = p.predicted ^ (least_sure[:, None] == np.arange(len(known)))
    else:
        is_known, labels = [name in known for name in typed], likeliest(p.logits)[:, 1]
    written = [name or "" for name in itertools.compress(typed, is_known)]
    labels[is_known] = labels_named(written, p.classes, p.task.has_tags)
    return replace(p, labels=labels, unasked=~np.isin(drawn, list(answers)))
