"""Models of a pool's answers so far, and the questions that would teach them most.

All of it is NumPy on stored features, and none of it reads the part that is set aside.
"""

import contextlib
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from keras_selcurr import files
from keras_selcurr.arrays import group_folds, unit
from keras_selcurr.data.sources.pool import NO_LABEL
from keras_selcurr.errors import InputError
from keras_selcurr.labelling.pool import Pool
from keras_selcurr.models.blend.fitting import Blend, fit_blend
from keras_selcurr.models.blend.problem import Problem, chunks
from keras_selcurr.models.blend.view import GuessCells, Layout
from keras_selcurr.progress import quietly
from keras_selcurr.selection.targets import (
    target_of,
)

# It is fixed, as the checks are chosen by it, and chosen examples are no guide to another.
CHECK_SELECTOR = "softmax"
# Questions are chosen among a sample of the inputs, by a model of the latest labels.
_CANDIDATES = 16_000
_MAX_LABELS = 4000
# A question teaches about its nearest neighbours, and probabilities spread to the nearest few.
_COVERED = 64
_LINKED = 6
_KERNEL_WIDTH = 1.5
_SPREAD = 0.7
_SPREADING_STEPS = 10
# Spreading must lower the Brier score of held-out answers by this share.
_MIN_GAIN = 0.05
_FOLDS = 4
# A model teaches itself this share of the candidates, up to a limit.
_SUREST_SHARE = 0.8
_MAX_GUESSED = 5000
# With fewer labels, only a kernel on the dense features is fitted.
_MIN_FOR_VIEWS = 30
_NUMBER_KEYS = 9
# The share that can be accepted is taken to grow by this factor, and to be at least this.
_GROWTH = 1.15
_MIN_REACH = 0.1
_MIN_SLOPE = 0.05
_MAX_SLOPE = 1.0
_MAX_RANDOM = 0.3


class Labels(NamedTuple):
    """Rows of a pool's features with their labels, oldest first, and the number of `classes`.

    `places` has the place among those of each class with which the pool began, or NO_LABEL.
    """

    rows: np.ndarray
    labels: np.ndarray
    classes: int
    places: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Labels":
        return self._replace(rows=self.rows[which], labels=self.labels[which])

    def plus(self, rows: np.ndarray, labels: np.ndarray) -> "Labels":
        """Add rows with one class or tag each."""
        labels = target_of(self.labels).with_classes(self.labels, labels)
        return self._replace(rows=np.append(self.rows, rows), labels=labels)

    def reading_guesses(self, layout: Layout) -> Layout:
        """Return a layout whose guesses name these classes, and not those of the beginning."""
        if not layout.guess:
            return layout
        classes = np.append(self.places, NO_LABEL)[layout.guess.classes]
        return replace(layout, guess=replace(layout.guess, classes=classes))


@dataclass(frozen=True)
class Assessment:
    """What a model of the `known` labels makes of the candidates.

    Doubling the labels lowers the log-odds of a mistake by `slope` · log 2. `gain` is how much
    self-training would lower them, and is 0 if it does not help.
    """

    known: Labels
    probabilities: np.ndarray
    slope: float
    gain: float


class Learner:
    """Works on the pool's `candidates`: one of each set of copies, which `counts` for them all."""

    def __init__(self, pool: Pool, seed: int) -> None:
        self.pool, self._seed = pool, seed
        rest = np.random.default_rng([seed, 4]).permutation(np.flatnonzero(~pool.aside))
        _, firsts, sizes = np.unique(pool.hashes.copies[rest], True, return_counts=True)
        kept = np.argsort(firsts)[:_CANDIDATES]
        self.candidates, self.counts = rest[firsts[kept]], sizes[kept]

    def fit(self, learnt: Labels, people: int) -> Blend:
        """Fit the model that a run would ship.

        Only the first labels, whose number is `people`, weigh and calibrate its views. The others
        are the model's own guesses, on which it would seem surer than it is.
        """
        problem = self._problem(self.pool.features[learnt.rows], learnt)
        return self._fit(replace(problem, trusted=people), learnt.reading_guesses(self.pool.layout))

    def with_names(self, known: Labels) -> Labels:
        """Add each class's name as an example, if the model reads texts."""
        named = np.arange(len(self.pool.features) - len(self.pool))
        named = named[known.places[named] != NO_LABEL]
        return known.plus(len(self.pool) + named, known.places[named])

    def assess(self, known: Labels) -> Assessment | None:
        """Fit a model, and judge how it is learning. Return None until it has two classes."""
        known = known.take(slice(-_MAX_LABELS, None))
        if (probabilities := self._probabilities(known)) is None:
            return None
        if len(known.rows) < _MIN_FOR_VIEWS:
            return Assessment(known, probabilities, _MAX_SLOPE, 0)
        # The earlier model has half the labels, and views if the later one has.
        half, slope = known.take(slice(len(known.rows) // 2)), _MAX_SLOPE
        if (earlier := self._probabilities(half, _MIN_FOR_VIEWS / 2)) is not None:
            # These are both models' mistakes, as the later one expects them.
            right = [self.sureness(p, probabilities).mean() for p in (earlier, probabilities)]
            slope = float(np.diff(logit(np.clip(right, 1e-4, 1 - 1e-4)))[0]) / math.log(2)
        slope = min(max(slope, _MIN_SLOPE), _MAX_SLOPE)
        return Assessment(known, probabilities, slope, self._gain_of_spreading(known))

    def sureness(self, probabilities: np.ndarray, judge: np.ndarray | None = None) -> np.ndarray:
        """Return the chance that each answer is right, by its own probabilities or a `judge`'s."""
        target = self.pool.target
        answers = target.answers(target.logits(probabilities))
        return target.chance(probabilities if judge is None else judge, answers)

    def choose(
        self, now: Assessment | None, taken: np.ndarray, count: int, max_risk: float
    ) -> list[int]:
        """Choose candidates, by their places, one by one: each covers most of the doubt left.

        An input is covered as far as it is like one that was `taken` or chosen. With no model,
        all are equally in doubt, and the questions spread over the pool. This is uncertainty
        herding (Bae et al., arXiv 2412.20644).

        Where more labels hardly help, doubt is mostly noise, and chasing it makes a model too sure
        of the rest. Then some are chosen at random.
        """
        x, (neighbours, cosines) = self._directions, self._neighbours
        gamma = _KERNEL_WIDTH / max(1 - float(np.sum(x.mean(axis=0) ** 2)), 1e-4)
        doubt = self._doubts(now.probabilities, max_risk) if now else np.ones(len(x))
        doubt = (doubt * self.counts).astype(np.float32)[neighbours]
        nearest, likeness = np.full(len(x), -1, np.float32), np.exp(gamma * (cosines - 1))
        for rows in chunks(taken[-_MAX_LABELS:]):
            nearest = np.maximum(nearest, (x @ unit(self.pool.dense(rows)).T).max(axis=1))
        is_free, chosen = ~self.among(taken), []
        at_random = _MAX_RANDOM * (_MAX_SLOPE - now.slope) if now else 0
        for turn in range(min(count, is_free.sum())):
            if int((turn + 1) * at_random) > int(turn * at_random):
                best = int(is_free.argmax())  # the candidates stand in random order
            else:
                uncovered = np.maximum(likeness - np.exp(gamma * (nearest - 1))[neighbours], 0)
                best = int(np.where(is_free, np.einsum("ij,ij->i", doubt, uncovered), -1).argmax())
            chosen.append(best)
            is_free[best], nearest = False, np.maximum(nearest, x @ x[best])
        return chosen

    def _doubts(self, probabilities: np.ndarray, max_risk: float) -> np.ndarray:
        """Weigh inputs by their doubt, up to that of the least sure which may yet be accepted.

        Beyond that, more doubt would draw all questions to inputs that stay with people anyway.
        """
        mistakes = np.sort(1 - self.sureness(probabilities))
        within = np.mean(np.cumsum(mistakes) <= max_risk * np.arange(1, len(mistakes) + 1))
        doubts = np.sqrt(1 - self.pool.target.margins(probabilities))
        return np.minimum(doubts, np.quantile(doubts, np.clip(_GROWTH * within, _MIN_REACH, 1)))

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Return which candidates are among these rows, or are copies of them."""
        return np.isin(self.pool.hashes.copies[self.candidates], self.pool.hashes.copies[rows])

    def self_taught(self, now: Assessment) -> tuple[np.ndarray, np.ndarray]:
        """Return the surest candidates and their likeliest classes, where learning those helps.

        With guesses it always does, as those labels bring what the model could not know.
        """
        probabilities, free = now.probabilities, np.flatnonzero(~self.among(now.known.rows))
        if now.gain:
            probabilities = self._spread(probabilities, now.known)
        elif self.pool.guesses is None:
            free = free[:0]
        surest = free[np.argsort(-self.pool.target.margins(probabilities[free]), kind="stable")]
        places = np.sort(surest[: int(_SUREST_SHARE * len(free))])[:_MAX_GUESSED]
        return self.candidates[places], probabilities[places].argmax(axis=1)

    def _problem(self, features: np.ndarray, known: Labels) -> Problem:
        pool = self.pool
        related = pool.related[known.rows], pool.copies[known.rows]
        return Problem(
            features, known.labels, known.classes, *related, pool.target, seed=self._seed
        )

    def _fit(self, problem: Problem, layout: Layout | None) -> Blend:
        with quietly(warns=False):
            return fit_blend(problem, layout, self.pool.config.objective)

    def _probabilities(
        self, known: Labels, views_from: float = _MIN_FOR_VIEWS
    ) -> np.ndarray | None:
        """Fit a model, with any guesses as a view, and predict the candidates out of fold.

        With fewer labels than `views_from`, it is only a kernel on the dense features.
        """
        learnt, pool, layout = self.with_names(known), self.pool, self.pool.layout
        if len(np.unique(learnt.labels)) < 2:
            return None
        rows, count = np.append(learnt.rows, self.candidates), len(learnt.rows)
        features, problem = pool.features[rows], self._problem(learnt.rows, learnt)
        if problem.is_predictable.sum() < views_from:
            features, layout = features[:, : layout.dense_width], Layout(layout.dense_width)
        elif pool.guesses is not None and not pool.config.objective.reads_input:
            # The shipped model will not read the guesses, but they can still steer the questions.
            features = np.column_stack([features, pool.guesses[rows]])
            guess = GuessCells(0, 1, np.arange(len(pool.record.facts.classes)))
            layout = Layout(layout.body_width, cell_count=2, guess=guess)
        problem = replace(problem, features=features[:count], is_throwaway=True)
        model = self._fit(problem, known.reading_guesses(layout))
        logits, judged = model.scores(features[count:]), model.problem.judged
        _, places, own = np.intersect1d(self.candidates, learnt.rows[judged], return_indices=True)
        logits[places] = model.judged_logits[own]
        return pool.target.probabilities(logits)

    def _gain_of_spreading(self, known: Labels) -> float:
        """Hold answers out in turn, and see whether their neighbours help to predict them.

        A model that reads guesses is left alone, as its neighbours have other guesses. So is one
        of tags, whose neighbours seldom have the very same set.
        """
        if self.pool.target.blank_is_answer:
            return 0
        places = {row: place for place, row in enumerate(self.candidates.tolist())}
        at = np.array([places.get(row, -1) for row in known.rows.tolist()])
        if self.pool.layout.guess or np.sum(at >= 0) < _MIN_FOR_VIEWS:
            return 0
        folds = group_folds(self.pool.related[known.rows], _FOLDS, np.random.default_rng(0))
        brier, errors = np.zeros(2), np.zeros(2)
        for fold in range(_FOLDS):
            others, held = known.take(folds != fold), (folds == fold) & (at >= 0)
            if (own := self._probabilities(others, math.inf)) is None:
                return 0
            truth = known.labels[held, None] == np.arange(known.classes)
            both = np.array([own[at[held]], self._spread(own, others)[at[held]]])
            brier += np.sum((both - truth) ** 2, axis=(1, 2))
            errors += np.sum(both.argmax(axis=2) != known.labels[held], axis=1)
        plain, spread = logit((errors + 0.5) / (np.sum(at >= 0) + 1))
        return max(float(plain - spread), 0) if brier[1] < (1 - _MIN_GAIN) * brier[0] else 0

    def _spread(self, probabilities: np.ndarray, known: Labels) -> np.ndarray:
        """Mix each candidate's probabilities with its neighbours', and hold the known labels."""
        _, places, own = np.intersect1d(self.candidates, known.rows, return_indices=True)
        spread, links = probabilities.copy(), self._links
        truth = known.labels[own, None] == np.arange(known.classes)
        for _ in range(_SPREADING_STEPS):
            spread[places] = truth
            spread = (1 - _SPREAD) * probabilities + _SPREAD * (links @ spread)
        return spread

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit(self.pool.dense(self.candidates))

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of each candidate's nearest candidates, itself first, and their cosines."""
        file, x = self.pool.folder / "neighbours.npz", self._directions
        with contextlib.suppress(InputError, KeyError):  # absent or damaged
            stored = files.read_arrays(file)
            if np.array_equal(stored["candidates"], self.candidates):
                return stored["places"], stored["cosines"]
        count, parts = min(_COVERED, len(x)), []
        for rows in chunks(np.arange(len(x))):
            cosines = x[rows] @ x.T
            best = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
            best = np.take_along_axis(best, np.argsort(-np.take_along_axis(cosines, best, 1)), 1)
            parts.append((best.astype(np.int32), np.take_along_axis(cosines, best, 1)))
        places, cosines = map(np.concatenate, zip(*parts, strict=True))
        files.write_arrays(
            file, {"candidates": self.candidates, "places": places, "cosines": cosines}
        )
        return places, cosines

    @cached_property
    def _links(self) -> csr_array:
        """The matrix that averages over a candidate's nearest, and those to which it is nearest."""
        near = self._neighbours[0][:, 1 : 1 + _LINKED]
        own, ones = np.repeat(np.arange(len(near)), near.shape[1]), np.ones(near.size, np.float32)
        links = csr_array((ones, (own, near.ravel())), (len(near), len(near)))
        links = links + links.T
        return csr_array(links / np.maximum(links.sum(axis=1), 1)[:, None])


def likeliest(scores: np.ndarray) -> np.ndarray:
    """Return each row's likeliest classes, as many as there are number keys."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :_NUMBER_KEYS]
